import pytest

from dryrig.agents.clis.claude.hooks.mod_events import SESSION_EVENTS, events_in, hook_events_of


@pytest.mark.parametrize(
    "call", ["on('{}', h)", 'hook( "{}" , {{}}, h)', "on(\n  // why\n  `{}`,\n h)", "on(/* why */ '{}' /* */, h)"]
)
def test_every_event_is_found_however_its_call_is_laid_out(call):
    assert [events_in(call.format(event)) for event in SESSION_EVENTS] == [(event,) for event in SESSION_EVENTS]


def test_globs_and_negations_are_expanded():
    assert events_in("on('*', h)") == SESSION_EVENTS
    assert events_in("on('turn.*', h)") == ("turn.complete", "turn.start", "turn.step")
    assert set(SESSION_EVENTS) - set(events_in("on('!turn.step', h)")) == {"turn.step"}
    assert events_in("read('notes.txt', 'tool.call')") == ()


def test_a_hook_around_a_call_also_acts_after_it():
    assert hook_events_of(["tool.call", "turn.step"]) == {"PreToolUse", "PostToolUse", "PostToolUseFailure"}
    assert hook_events_of(["tool.check"]) == {"PreToolUse"}
