"""A key that is right somewhere else gets advice, and not the nearest spelling."""

import pytest

from dryrig import InvalidInput, run_hook, run_permissions
from support import dryrig, write


@pytest.mark.parametrize(
    ("case", "advice"),
    [
        ("agent: {prompt: hi, project: .}\nchecks: [allowed]", "given as `plugin`"),
        ("hook: {event: Stop, project: .}\nchecks: [allowed]", "given as `plugin`"),
        ("permissions: {project: ., plugin: ., deny: [ls]}", "beside it as `plugin_dir`"),
        ("checks: [{blocked: {turn: 2}}]\nagent: {prompt: hi}", "`turn: {number: 2, checks: [...]}`"),
        ("checks: [{blocked: {last: true}}]\nagent: {prompt: hi}", "`turn: {number: last, checks: [...]}`"),
    ],
)
def test_in_a_case_file(tmp_path, case, advice):
    done = dryrig("run", cwd=write(tmp_path, {"a.dryrig.yaml": f"id: a\n{case}\n"}))
    assert "a.dryrig.yaml:2: unknown" in done.stderr
    assert advice in done.stderr


def test_in_python():
    with pytest.raises(InvalidInput, match=r"'plugin'; pass load_plugin\("):
        run_hook(plugin=".", event="Stop")
    with pytest.raises(InvalidInput, match="as `project`"):
        run_permissions(["ls"], plugin=".")
