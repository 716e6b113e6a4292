"""What each assert makes of an answer, and which fixtures are rejected before any call."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dryrig import InvalidInput, RunError, checks, run_pipeline
from dryrig.cases.schema import case_schema
from dryrig.core.value_paths import MISSING, find
from support import DATA, write
from support.asserts import BUILT_IN, CARDS, TONE
from support.mock_pipeline import Answer, card, crayon, event, fixture

RICH = crayon(more=[event("status", {"phase": "done"})], rows=[{"n": 1}, {"n": 3}], flag=1, price_min=5, empty=None)
BARE = Answer(['{"other": 1}'])


def saying(text):
    return crayon(more=[card(name="Zed", why=text)])


@pytest.mark.parametrize(
    ("key", "value", "answer", "outcome"),
    [
        ("classification.class", ["plan_outcome", "find_investors"], RICH, "pass"),
        ("classification.class", "find_invest", RICH, "fail"),
        ("classification.class", {"regex": "^find_"}, RICH, "pass"),
        ("classification.confidence_min", 0.9, RICH, "pass"),
        ("classification.confidence_min", 0.91, RICH, "fail"),
        ("classification.confidence_min", 0.5, crayon(classification={"confidence": True}), "fail"),
        ("classification.confidence_min", 0.5, crayon(classification={"confidence": "0.9"}), "fail"),
        ("memory.context_used", False, BARE, "fail"),
        (f"{CARDS}.count_min", 6, crayon(more=[card("note")]), "fail"),
        (f"{CARDS}.count_max", 5, RICH, "pass"),
        (f"{CARDS}.count_max", 5, crayon(cards=0), "fail"),
        (f"{CARDS}.count_max", 0, crayon(cards=0), "pass"),
        (f"{CARDS}.count", 4, RICH, "fail"),
        (f"{CARDS}.required_fields", ["why"], crayon(cards=0), "inconclusive"),
        *((f"{CARDS}.required_fields", ["why"], saying(empty), "fail") for empty in (" \n", None, [], "\u200b")),
        (f"{CARDS}.required_fields", ["why"], saying(0), "pass"),
        (f"{CARDS}.schema", {"properties": {"why": {"maxLength": 20}}}, RICH, "pass"),
        (f"{CARDS}.schema", {"properties": {"why": {"maxLength": 20}}}, saying("x" * 21), "fail"),
        (f"{CARDS}.schema", {"$ref": "other.json"}, RICH, "error"),
        (f"{CARDS}.source", "graph", RICH, "pass"),
        (f"{CARDS}.score_min", 1, crayon(more=[card(score=2)]), "fail"),
        (TONE, True, crayon(cards=0, text=""), "inconclusive"),
        (TONE, True, saying("Let me know if you\u2019re OPEN to it"), "fail"),
        (TONE, True, saying("We can **tee**\n\u00a0up a call"), "fail"),
        (TONE, True, saying("a nine\u2011figure exit"), "fail"),
        (TONE, True, saying("They unlock the market"), "pass"),
        (TONE, True, crayon(more=[card(name="Playbook Ventures")]), "pass"),
        (TONE, True, crayon(more=[event("text", "play"), event("text", "book")]), "fail"),
        (TONE, True, Answer([json.dumps({"rows": [{"why": "the playbook"}]})]), "fail"),
        *((TONE, True, saying(text), "fail") for text in ("tee <b>up</b>", "tee<br>up", "tee `up`", "tee&nbsp;up")),
        (TONE, True, crayon(more=[event("why", "play"), event("why", "book")]), "fail"),
        (TONE, True, crayon(more=[event("row", {"why": "a playbook"}), event("row", {"why": "fine"})]), "fail"),
        (TONE, True, crayon(rows=[{"why": "a playbook"}]), "fail"),
        (TONE, True, crayon(rows=[{"why": "fine", "content": "a playbook"}], query="a playbook"), "pass"),
        (TONE, True, crayon(more=[event("text_chunk", "a playbook")]), "fail"),
        (TONE, True, crayon(text="", more=[event("text", {"text": "te"}), event("text", {"text": "e up"})]), "fail"),
        (TONE, True, crayon(text=json.dumps("the\nplaybook")), "fail"),
        (TONE, True, crayon(more=[card(why="", body="a playbook")]), "fail"),
        (TONE, True, crayon(cards=0, text="", more=[card(why="")]), "inconclusive"),
        *((f"{CARDS}.required_fields", ["why"], saying(hollow), "fail") for hollow in ([""], {"text": None})),
        (f"{CARDS}.required_fields", ["why"], saying(["", "x"]), "pass"),
        ("$.rows[*].n", {"min": 1}, crayon(rows=[{"n": 1}, {}]), "fail"),
        ("$.rows[*].a[0].n", {"min": 1}, crayon(rows=[{"a": [{"n": 1}]}, {"a": []}]), "fail"),
        ("$.rows[?@.n].n", {"min": 1}, crayon(rows=[{"n": 1}, {}]), "pass"),
        ("$.rows..n", {"min": 1}, crayon(rows=[{"n": 1}, {}]), "pass"),
        ("$.cards[*].score", {"min": 1}, crayon(more=[card(score=2)]), "fail"),
        ("rows.*.tags.count_min", 2, crayon(rows=[{"tags": [1, 2]}, {"tags": []}]), "fail"),
        ("$.rows[*].tags.count_min", 3, crayon(rows=[{"tags": [1, 2, 3]}] * 2), "pass"),
        ("$.rows[*].count_min", 3, crayon(rows=[[], [], []]), "pass"),
        (TONE, ["never|synerg"], saying("Synergy"), "fail"),
        ("status.phase", "done", RICH, "pass"),
        ("events.status.count_min", 2, RICH, "fail"),
        ("text", {"contains": "Here"}, RICH, "pass"),
        ("rows.count_min", 2, RICH, "pass"),
        ("rows.count_max", 1, RICH, "fail"),
        ("nothing.count_max", 1, RICH, "fail"),
        ("rows.1.n", 3, RICH, "pass"),
        ("rows[0].n", {"one_of": [1, 2]}, RICH, "pass"),
        ("rows.*.n", {"min": 2}, RICH, "fail"),
        ("$.rows[*].n", {"min": 1, "max": 3}, RICH, "pass"),
        ("$.rows[?@.n > 5].n", {"max": 9}, RICH, "fail"),
        ("$.cards[*].name", {"regex": "^Ada"}, RICH, "pass"),
        ("flag", True, RICH, "fail"),
        ("price_min", {"equals": 5}, RICH, "pass"),
        ("empty", None, RICH, "pass"),
        ("absent", None, RICH, "fail"),
    ],
)
def test_an_assert(mock, run, key, value, answer, outcome):
    mock.answers(answer)
    (case,) = run(fixture("a", asserts={key: value})).cases
    assert (case.checks[0].name, case.checks[0].outcome, case.outcome) == (key, outcome, outcome)


def test_no_built_in_assert_passes_on_an_answer_that_has_nothing(mock, run):
    mock.answers(BARE)
    (case,) = run(fixture("a", asserts=BUILT_IN, min_results=1)).cases
    assert [check.name for check in case.checks if check.outcome == "pass"] == ["latency_ms_p95_max", "stability"]


def test_the_sample_stream_passes_and_its_note_is_not_a_result(mock, run):
    mock.answers(Answer([(DATA / "crayon-sample.sse").read_text()]))
    asserts = {key: value for key, value in BUILT_IN.items() if key != "memory.context_used"}
    assert run(fixture("a", asserts=asserts, min_results=5, class_expected="find_investors")).outcome == "pass"
    assert run(fixture("a", asserts={f"{CARDS}.required_fields": ["why"]}, min_results=6)).outcome == "fail"


def test_a_whole_number_may_have_a_decimal_point(run):
    assert run(fixture("a", min_results=5.0, trials=2.0, asserts={f"{CARDS}.count_min": 5.0})).outcome == "pass"
    with pytest.raises(InvalidInput, match="min_results: expected a whole number"):
        run(fixture("a", min_results=4.5))


def test_a_fixture_that_expects_no_results_may_have_none(mock, run):
    mock.answers(crayon(cards=0, text=""))
    assert run(fixture("a", min_results=0, asserts={TONE: True, f"{CARDS}.required_fields": ["why"]})).outcome == "pass"


def test_a_failure_quotes_the_phrase_its_card_and_the_place(mock, run):
    mock.answers(saying("Worth a quick call."))
    (check,) = run(fixture("a", asserts={TONE: True})).cases[0].unmet
    assert '"Worth a quick call" in the why of contact_card 6 ("Zed")' in check.observed
    assert (check.where, check.dimension) == (f"{CARDS}[5].why", "tone")


def test_the_project_extends_or_replaces_the_ban_list(mock, run, tmp_path):
    write(tmp_path, {"banned.txt": "# ours\n\n\\bcircle back\\b\n"})
    mock.by_query(ours=saying("We circle back"), theirs=saying("the playbook"))
    both = fixture("ours", asserts={TONE: True}), fixture("theirs", checks=["tone"])
    assert run(*both, tone={"files": ["banned.txt"]}).counts["fail"] == 2
    assert [case.outcome for case in run(*both, tone={"banned": ["circle"], "defaults": False}).cases] == [
        "fail",
        "pass",
    ]


def test_fields_are_remapped(mock, run):
    rows = [{"name": "Ada", "why": "Fits.", "source": "graph"}] * 5
    body = {"intent": {"name": "find_investors", "p": 0.8}, "results": rows, "warm": True, "billing": {"usd": 0.5}}
    mock.answers(Answer([json.dumps(body)]))
    fields = {"classification": {"class": "intent.name", "confidence": "$.intent.p"}, CARDS: "results"}
    fields |= {"memory.context_used": "warm", "usage.cost": "billing.usd"}
    result = run(fixture("a", asserts={**BUILT_IN, "events.tpl.count": 5}), fields=fields)
    assert (result.outcome, result.cost_usd) == ("pass", 0.5)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("clasification.class", "classification.class"),
        ("classification.confidence_minimum", "classification.confidence_min"),
        (f"{CARDS}.min_count", f"{CARDS}.count_min"),
        (f"{CARDS}.required", f"{CARDS}.required_fields"),
        ("event.tpl.contact_card.count_min", f"{CARDS}.count_min"),
        ("tone.banned_words", TONE),
        ("latency_p95_max", "latency_ms_p95_max"),
        ("latency_ms_p95", "latency_ms_p95_max"),
        ("memory.contextUsed", "memory.context_used"),
    ],
)
def test_a_misspelled_assert_is_rejected_with_its_line_and_the_nearest_key(mock, run, typed, meant):
    with pytest.raises(InvalidInput, match=rf"all\.json:10: unknown assert '{typed}'; did you mean '{meant}'"):
        run(fixture("a", asserts={typed: 1}))
    assert not mock.calls


@pytest.mark.parametrize(
    ("fixtures", "cause"),
    [
        ([fixture("a"), fixture("a")], "duplicate id 'a'"),
        ([fixture("a", class_expected="x", asserts={"classification.class": ["y", "z"]})], "contradicts"),
        ([fixture("a", asserts={}, tags=["t"], trials=3)], "has no checks"),
        ([fixture("a", asserts={TONE: False})], "has no checks"),
        ([fixture("a", asserts={"score": {"mni": 1}})], "did you mean 'min'"),
        ([fixture("a", asserts={"score": {}})], "needs a condition"),
        ([fixture("a", asserts={"score_min": "high"})], "score_min: expected a number"),
        ([fixture("a", asserts={"text": {"regex": "("}})], "not a valid regular expression"),
        ([fixture("a", asserts={"$.a[?": 1})], "not a valid JSONPath"),
        ([fixture("a", asserts={f"{CARDS}.schema": {"type": "strin"}})], "not a valid JSON Schema"),
        ([fixture("a", asserts={f"{CARDS}.schema": "card.json"})], "card.json: cannot be read"),
        ([fixture("a", asserts={f"{CARDS}.required_fields": []})], "could not fail"),
        ([fixture("a", asserts={f"{CARDS}.count_min": None})], "expected a number"),
        ([fixture("a\ud800")], "surrogate"),
        ([fixture("a", min_result=3)], "did you mean 'min_results'"),
        ([fixture("a", pass_rate=80)], "pass_rate is a share"),
        ([fixture("a", seeds=[{"role": "user"}])], "'content' is missing"),
        ([fixture("a", input={"seed_messages": []})], "did you mean 'seed_thread_messages'"),
        ([fixture("memory_t1"), fixture("b", differs_from="memory_t")], "did you mean 'memory_t1'"),
        ([fixture("a", after="b"), fixture("b", after="a")], "`after` forms a cycle among a, b"),
    ],
)
def test_an_invalid_fixture_is_rejected_before_any_call(mock, run, tmp_path, fixtures, cause):
    with pytest.raises(InvalidInput, match=cause):
        run(fixture("valid"), *fixtures)
    assert not mock.calls
    assert not (tmp_path / ".dryrig").exists()


@given(
    st.text("ab.*0$[]?@'-", max_size=12),
    st.recursive(st.none(), lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from("ab"), inner)),
)
def test_any_path_is_rejected_or_leads_somewhere(path, data):
    try:
        checks.field(path, equals=1)
    except InvalidInput:
        return
    matches = find(data, path)
    assert matches
    assert all(value is MISSING or value is None or isinstance(value, list | dict) for _, value in matches)


def test_the_editor_schema_knows_fixtures():
    from jsonschema import Draft202012Validator

    validator = Draft202012Validator(case_schema())
    assert validator.is_valid([fixture("a", asserts=BUILT_IN, pass_rate="8 of 10", after="b")])
    assert not validator.is_valid(fixture("a", asserts={f"{CARDS}.count_min": "five"}))


def test_python_has_the_same_runner_and_checks(mock, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    trace = run_pipeline("find me investors", url=mock.url)
    trace.expect(
        checks.route("find_investors", min_confidence=0.7), checks.cards(5), checks.tone(), checks.latency(9e3)
    )
    assert (trace.route, trace.output, trace.cards[0].props["source"]) == ("find_investors", "Here you are.", "graph")
    with pytest.raises(AssertionError, match="at least 6 cards"):
        trace.expect(checks.cards(6))
    mock.answers(Answer(["no"], 503))
    with pytest.raises(RunError, match="HTTP 503: no"):
        run_pipeline({"query": "x"}, url=mock.url)
    with pytest.raises(InvalidInput, match="did you mean 'headers'"):
        run_pipeline("x", url=mock.url, header={})
