import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dryrig import run_hook
from dryrig.audit.hooks.static_analysis.fields import fields_read
from dryrig.audit.hooks.static_analysis.inputs import from_regex, mine_inputs
from dryrig.audit.hooks.static_analysis.scripts import HookSource, SourceFile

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
    script = SourceFile("hook", f"a = json.load(sys.stdin)\n{text}", language)
    assert all(word.isprintable() for word in mine_inputs(HookSource((script,))).texts)
    assert all(0 <= at < len(script.text) for at in fields_read(script).values())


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
