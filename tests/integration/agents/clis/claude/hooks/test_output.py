"""Properties of any output under Claude Code's rules."""

from functools import partial

from hypothesis import given
from hypothesis import strategies as st

from dryrig.agents.clis.claude.hooks import HOOKS
from dryrig.agents.clis.claude.hooks.answers import specific_schema, top_level_schema
from support.hook_outputs import interpret_output, nested

read = partial(interpret_output, HOOKS)


SCHEMAS = [schema(spec) for spec in HOOKS.events.values() for schema in (top_level_schema, specific_schema)]
KEYS = st.sampled_from(sorted({key for schema in SCHEMAS for key in schema} - {"hookEventName"}))
WORDS = st.sampled_from(["block", "approve", "allow", "deny", "ask", "defer", "accept", "", "\ud800", "text"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS | st.just("behavior"), inner, max_size=2),
    max_leaves=4,
)
FIELDS = st.dictionaries(KEYS, VALUES, max_size=2)


@given(st.sampled_from(sorted(HOOKS.events)), FIELDS, FIELDS, st.sampled_from([0, 1, 2, None]), st.booleans())
def test_any_json_gets_a_consistent_reading(event, top, specific, exit_code, is_async):
    effect = read(event, {**nested(event, **specific), **top}, "", exit_code, is_async)
    assert not (effect.blocked and effect.approved)
    if is_async:
        assert not (effect.blocked)
        assert not (effect.model_text)
    if not HOOKS.events[event].can_block and event != "PermissionRequest":
        assert not effect.blocked


@given(st.text())
def test_stdout_that_is_not_an_object_is_delivered_whole_and_never_blocks(text):
    effect = read("UserPromptSubmit", f"a{text}z")
    assert (effect.blocked, effect.model_text) == (False, f"a{text}z")
