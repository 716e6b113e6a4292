"""Text to look for, as people type it, and patterns that would never end."""

import re
import unicodedata

import pytest

from dryrig import InvalidInput, checks
from dryrig.checks.pipelines.json_schemas import CardSchema
from dryrig.checks.pipelines.phrases import BUILT_IN_PHRASES
from dryrig.checks.pipelines.tone import read_phrases
from dryrig.core.events import Exchange
from dryrig.core.patterns import search as patterns
from dryrig.core.patterns.lint import why_unusable
from dryrig.core.trace import Trace


def answer(text):
    exchange = Exchange(method="POST", body={}, status=200, dialect="json", fields={})
    return Trace(target="pipeline", observed=("response", "output"), events=(exchange,), final_text=text)


@pytest.mark.parametrize("phrase", ["it\u2019s a", "a\u00a0café", unicodedata.normalize("NFD", "café"), "a\u200b caf"])
def test_a_ban_list_from_a_word_processor_still_bans(phrase):
    assert not checks.tone(phrase)(answer("Yes, it's a café."))
    assert checks.tone(phrase)(answer("Yes, it is tea."))


@pytest.mark.parametrize("phrase", ["\u200b", "[\u2013\u2014]", "\u2026", "\u2013"])
def test_a_banned_character_bans_nothing_else(phrase):
    assert checks.tone(phrase)(answer("A well-known firm. Yes."))


def test_a_comment_after_a_phrase_is_rejected(tmp_path):
    (tmp_path / "ban.txt").write_text("number #1\nsynergy  # too corporate\n")
    with pytest.raises(InvalidInput, match=r"ban\.txt:2: put a comment on a line of its own"):
        read_phrases(tmp_path / "ban.txt")


def test_accents_match_however_they_are_composed():
    assert checks.output_contains(unicodedata.normalize("NFD", "café"))(answer("a café"))


def test_a_long_run_of_underscores():
    assert checks.tone()(answer("a" + "_" * 500_000 + "a"))


def test_a_pattern_that_would_never_end_is_an_error(monkeypatch):
    monkeypatch.setattr(patterns, "MAX_SECONDS", 0.05)
    source, text = "(a|a)+b", "a" * 60
    for check in (checks.tone(source), checks.output_contains(re.compile(source)), checks.field("text", regex=source)):
        result = check.evaluate(answer(text))
        assert (result.outcome, "takes too long" in result.observed) == ("error", True)
    with pytest.raises(InvalidInput, match="takes too long"):
        CardSchema({"properties": {"why": {"pattern": source}}}).violations({"why": text})


def test_the_built_in_phrases_are_usable_so_they_need_no_lint_at_start_up():
    assert BUILT_IN_PHRASES
    assert not any(map(why_unusable, BUILT_IN_PHRASES))
