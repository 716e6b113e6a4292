import pytest

from dryrig import load_plugin
from dryrig.audit.hooks.cases import FixedText
from dryrig.audit.hooks.detectors.static import read_hooks
from support import hooks, write


@pytest.mark.parametrize(
    ("source", "said", "parts"),
    [
        ('echo "It is $(date +%A). Rest on Sunday."', "It is Sunday. Rest on Sunday.", ["It is", "Rest on Sunday."]),
        ('echo "[kit] $id: 3 rules"', "[kit] 7f3a-91: 3 rules", ["[kit]", "3 rules"]),
        ('echo "See $ROOT/docs/a.md"', "See /plugins/jo/x/docs/a.md", ["See", "docs/a.md"]),
        (r'print("One.\nTwo.")', "One.\nTwo.", ["One.\nTwo."]),
        ("echo 必ずテストを実行 $(date)", "必ずテストを実行 Mon Jan 4", ["必ずテストを実行"]),
    ],
)
def test_what_varies_is_left_out(source, said, parts, tmp_path):
    [record] = read_hooks(load_plugin(write(tmp_path, {"hooks/hooks.json": hooks(Stop=source)})), sandboxed=True)
    assert FixedText(record.source, tmp_path).parts_of(said) == parts
