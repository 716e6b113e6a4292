import json

import pytest

from dryrig.demo.pipeline import FAULTS, FIXTURES
from dryrig.demo.pipeline.classifier import CUES, classify

DIMENSIONS = {"route", "yield", "tone", "memory", "latency", "stability", "schema"}


ALL = [fixture for file in sorted(FIXTURES.iterdir()) for fixture in json.loads(file.read_text())]


def test_faults_and_fixtures_cover_every_dimension_and_class():
    assert {fault.dimension for fault in FAULTS.values()} == {*DIMENSIONS, None}
    assert {fixture.get("class_expected") for fixture in ALL} - {None} == set(CUES)
    assert len(CUES) == 14


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("who would fund a solar marketplace?", "find_investors"),
        ("looking for a VP of sales", "find_talent"),
        ("who might pay for a compliance dashboard?", "find_customers"),
        ("look up Rosa Standin before my meeting", "research_person"),
        ("tell me about Lorem Ventures", "research_company"),
        ("tell me about quantum computing", "research_topic"),
        ("companies we could integrate with", "find_partners"),
        ("who can coach me on public speaking?", "find_advisors"),
        ("build a syndicate for the seed", "find_co-investors"),
        ("which editors follow fintech?", "find_journalists"),
        ("who will be at demo day", "find_event_attendees"),
        ("who knows the CEO of Figment?", "find_warm_intros"),
        ("summarise yesterday's board meeting", "summarize_meeting"),
        ("I want to double revenue by December", "plan_outcome"),
        ("asdf", "plan_outcome"),
    ],
)
def test_classifies_queries_that_no_fixture_has(query, expected):
    assert query not in [fixture["input"]["query"] for fixture in ALL]
    assert classify(query).name == expected


def test_history_steers_only_a_query_that_needs_it():
    history = ["get press for our launch", "thanks"]
    assert classify("a few more please").name == "plan_outcome"
    assert classify("a few more please", history).name == "find_journalists"
    assert classify("anyone else?", history).name == "find_warm_intros"
    assert classify("who else could we hire?", history).name == "find_talent"
