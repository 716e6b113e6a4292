"""A hook's effect, with and without diagnostics."""

import msgspec

from dryrig.core.events import HookEffect
from dryrig.rules.hook_output import EXIT_STATUS, OVERRULED


def test_a_diagnostic_is_saved_in_parts_and_as_a_sentence():
    effect = HookEffect(blocked=True).with_diagnostics(EXIT_STATUS.report("it exits with 1", fix="exit with 2"))
    effect = effect.with_diagnostics(OVERRULED.report("another hook decides"), blocked=False)
    assert effect.lost == ("it exits with 1; exit with 2", "another hook decides")
    assert (effect.lost_codes, effect.blocked) == (("exit-status", "overruled"), False)
    assert effect.misread == ["it exits with 1; exit with 2"]
    assert msgspec.json.decode(msgspec.json.encode(effect), type=HookEffect) == effect


def test_an_effect_that_was_saved_without_diagnostics_still_shows_what_was_misread():
    effect = msgspec.json.decode('{"lost": ["a; b", "c"], "lost_codes": ["exit-status", "too-late"]}', type=HookEffect)
    assert effect.misread == ["a; b"]
