"""Combining the answers of several hooks."""

import pytest
from msgspec.structs import replace

from dryrig.agents.hooks.precedence import combine
from dryrig.agents.registry import profile_for
from dryrig.core.events import HookEffect, HookFiring
from dryrig.rules.hook_output import BAD_REWRITE


@pytest.mark.parametrize(
    ("first_ms", "second_ms", "winner"), [(140, 10, 0), (151, 149, 0), (449, 301, 0), (455, 440, 0), (200, 10, 1)]
)
def test_hooks_that_finish_close_together_count_in_the_order_declared(first_ms, second_ms, winner):
    def combined(cli, event, *effects):
        timed = zip(effects, (first_ms, second_ms), strict=True)
        firings = [HookFiring(event=event, effect=effect, duration_ms=ms) for effect, ms in timed]
        return [firing.effect for firing in combine(profile_for(cli).load_hooks(), firings)]

    answers = combined("claude", "PermissionRequest", HookEffect(blocked=True), HookEffect(approved=True))
    assert [effect.blocked or effect.approved for effect in answers] == [winner == 0, winner == 1]
    rewrites = combined("codex", "PreToolUse", *(HookEffect(updated_input={"command": name}) for name in "ab"))
    assert [effect.updated_input is None for effect in rewrites] == [winner == 0, winner == 1]


BLOCK = HookEffect(blocked=True, model_text="no")
ASK = HookEffect(asked=True, model_text="really?")
DEFER = HookEffect(asked=True, halted=True)
REWRITE = HookEffect(updated_input={"command": "ls"})
BAD = HookEffect(blocked=True).with_diagnostics(BAD_REWRITE.report("it has no command"))
CONTEXT = HookEffect(model_text="hint")
HALT = HookEffect(halted=True)


@pytest.mark.parametrize(
    ("cli", "event", "first", "second", "expected"),
    [
        ("claude", "PreToolUse", BLOCK, BLOCK, [HookEffect(blocked=True), BLOCK]),
        ("codex", "PreToolUse", BLOCK, BLOCK, [BLOCK, HookEffect(blocked=True)]),
        ("claude", "PreToolUse", BLOCK, ASK, [BLOCK, HookEffect()]),
        ("claude", "PreToolUse", BLOCK, DEFER, [BLOCK, HookEffect()]),
        ("claude", "PreToolUse", DEFER, ASK, [DEFER, HookEffect(asked=True)]),
        ("claude", "PreToolUse", REWRITE, BLOCK, [HookEffect(), BLOCK]),
        ("codex", "PreToolUse", REWRITE, BLOCK, [HookEffect(), BLOCK]),
        ("codex", "PreToolUse", BAD, REWRITE, [HookEffect(), REWRITE]),
        ("codex", "PreToolUse", REWRITE, BAD, [HookEffect(), HookEffect(blocked=True)]),
        ("codex", "UserPromptSubmit", CONTEXT, HookEffect(blocked=True), [HookEffect(), HookEffect(blocked=True)]),
        ("claude", "Stop", BLOCK, HALT, [HookEffect(later_text="no"), HALT]),
        ("codex", "Stop", BLOCK, HALT, [HookEffect(), HALT]),
    ],
)
def test_an_overruled_effect_is_removed_and_reported(cli, event, first, second, expected):
    firings = [HookFiring(event=event, effect=effect) for effect in (first, second)]
    effects = [firing.effect for firing in combine(profile_for(cli).load_hooks(), firings)]
    assert [replace(effect, lost=(), lost_codes=(), diagnostics=()) for effect in effects] == expected
    for before, after in zip((first, second), effects, strict=True):
        assert after == before or "overruled" in after.lost_codes
