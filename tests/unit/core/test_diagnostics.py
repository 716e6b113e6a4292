import msgspec

from dryrig.core.diagnostics import Diagnostic, Rule
from dryrig.core.edits import Replace
from dryrig.core.errors import Place

RULE = Rule("some-code", "error", summary="Something")


def test_a_diagnostic_without_edits_is_stored_as_it_always_was():
    stored = b'{"code":"some-code","severity":"error","message":"wrong"}'
    assert msgspec.json.encode(RULE.report("wrong")) == stored
    assert msgspec.json.decode(stored, type=Diagnostic) == RULE.report("wrong")


def test_a_fix_is_an_edit_at_the_diagnostics_own_place_if_there_is_a_replacement():
    finding = RULE.report("wrong", Place("a.json", 3))
    assert finding.fixed_by("old", "new").edits == (Replace("a.json", 3, "old", "new"),)
    assert finding.fixed_by("old", None).edits == ()
