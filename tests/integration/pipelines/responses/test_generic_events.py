"""A stream with names of its own must not pass on text that was never read."""

import json

import pytest

from support.mock_pipeline import Answer, event, fixture

TONE = {"tone.banned_phrases.must_be_absent": True}
SOUP = {"title": "Soup", "blurb": "Warm."}


def named(*words):
    return Answer([*(event("say", {"chunk": word}) for word in words), event("recipe", SOUP)])


def unnamed(*words):
    return Answer([json.dumps(line) + "\n" for line in (*({"chunk": word} for word in words), {"recipe": SOUP})])


@pytest.mark.parametrize(
    ("stream", "recipes", "text", "outcome"),
    [
        (named, "events.recipe", "say.chunk", "fail"),
        (named, "events.recipe", "events.say.chunk", "fail"),
        (named, "events.recipe", None, "inconclusive"),
        (unnamed, "events.message.recipe", "chunk", "fail"),
        (unnamed, "events.message.recipe", None, "inconclusive"),
    ],
)
def test_every_piece_of_text_is_read(mock, run, stream, recipes, text, outcome):
    fields = {"events.tpl.recipe": recipes, **({"text": text} if text else {})}
    for words, expected in ((("Worth a ", "quick call", "."), outcome), (("Enjoy", "."), "pass")):
        mock.answers(stream(*words))
        assert run(fixture("a", min_results=1, asserts=TONE), fields=fields).outcome == expected


def test_no_cards_names_the_events(mock, run):
    mock.answers(named("Here."))
    (unmet,) = run(fixture("a", min_results=1)).cases[0].unmet
    assert "say, recipe" in unmet.cause
    assert "[pipeline.fields]" in unmet.cause
