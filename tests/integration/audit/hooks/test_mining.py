import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dryrig import load_plugin, run_hook
from dryrig.audit.hooks.examples import from_glob, from_regex
from dryrig.audit.hooks.fields import event_reads
from dryrig.audit.hooks.mining import mine
from dryrig.audit.hooks.source import Script, Source, Sources
from support import hooks, write

ATOMS = st.sampled_from(["rm", "-", r"\s", r"\d", r"\w", r"\.", "[a-f]", "[^/]", r"[\s;]", "."])
PATTERNS = st.recursive(
    ATOMS,
    lambda inner: (
        st.lists(inner, min_size=2, max_size=3).map("".join)
        | st.lists(inner, min_size=2, max_size=3).map(lambda parts: f"(?:{'|'.join(parts)})")
        | st.tuples(inner, st.sampled_from(["*", "+", "?", "{2}", "{1,3}", "+?"])).map(lambda p: f"({p[0]}){p[1]}")
    ),
    max_leaves=6,
)
CODE = st.text(alphabet="ab.$()[]{}|*+?\\/\"'=~ \n;:^-1,", max_size=60)


@given(PATTERNS)
def test_each_example_matches_its_pattern(pattern):
    examples = from_regex(pattern)
    assert examples
    assert all(re.fullmatch(pattern, example) for example in examples)


@given(CODE, st.sampled_from(["shell", "python", "script", "data"]))
def test_any_text_can_be_mined_and_read(text, language):
    script = Script("hook", f"a = json.load(sys.stdin)\n{text}", language)
    assert all(word.isprintable() for word in mine(Source((script,))).inputs)
    assert all(0 <= at < len(script.text) for at in event_reads(script).values())


@pytest.mark.parametrize(
    ("pattern", "examples"),
    [
        (r"^git[[:space:]]+push.*(-f|--force)\b", ["git push -f", "git push --force"]),
        (r"halt\|reboot", ["halt", "reboot"]),
        (r"(?i)drop\s+table(?!s)", ["drop table"]),
    ],
)
def test_dialects(pattern, examples):
    assert from_regex(pattern) == examples


def test_globs():
    assert [from_glob(one) for one in ("*.env", "*rm*-rf*", "dist/**")] == ["example.env", "rm -rf", "dist/example"]


def test_imports_and_lists_are_followed_but_not_out_of_the_plugin(tmp_path):
    files = {
        ".claude-plugin/plugin.json": {"name": "kit"},
        "hooks/hooks.json": hooks(PreToolUse='python3 "${CLAUDE_PLUGIN_ROOT}/hooks/main.py"'),
        "hooks/main.py": 'from rules import WORDS\n# "a comment"\nopen("../../outside.txt"); open("link.txt")\n',
        "hooks/rules.py": 'WORDS = ["halt"] + load("more.json")\n',
        "hooks/more.json": ["reboot"],
    }
    root = write(tmp_path / "kit", files)
    (tmp_path / "outside.txt").write_text("private\n")
    (root / "hooks/link.txt").symlink_to(tmp_path / "outside.txt")
    plugin = load_plugin(root)
    inputs = set(mine(Sources(root, plugin.hooks).of(plugin.hooks[0])).inputs)
    assert {"halt", "reboot"} <= inputs
    assert not {"private", "a comment"} & inputs


@pytest.mark.parametrize(
    ("command", "codes"),
    [
        ("exit 1", ("exit-status",)),
        ("echo why; exit 2", ("reason-on-stdout",)),
        ("""echo '{"action": "block", "additional_context": "x"}'""", ("ignored-verdict", "ignored-context")),
    ],
)
def test_each_loss_has_a_code(command, codes):
    effect = run_hook(command, "PreToolUse").effect
    assert effect.lost_codes == codes
    assert len(effect.lost) == len(codes)
