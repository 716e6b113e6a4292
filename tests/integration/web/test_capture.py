import json

import pytest
from click.testing import CliRunner

from dryrig import replay
from dryrig.cli.capture import capture as command
from dryrig.core.errors import InvalidInput, RunError
from dryrig.demo.pipeline import serve
from support import dryrig, write
from support.mock_pipeline import Answer, card, crayon, event, fixture

QUERY = "who leads early rounds in battery recycling?"
TONE = "tone.banned_phrases.must_be_absent"


@pytest.fixture
def capture(tmp_path, monkeypatch):
    """Runs the command in this process, and returns its document."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        done = CliRunner().invoke(command, [*arguments, "--json"], catch_exceptions=False)
        document = json.loads(done.stdout)
        assert done.exit_code == (document["outcome"] != "pass")
        assert json.loads((tmp_path / document["file"]).read_text()) == document["fixture"]
        return document

    return run


def failed(checks):
    return [check["name"] for check in checks if check["outcome"] != "pass"]


def test_a_captured_fixture_passes_where_it_came_from_and_catches_a_regression(tmp_path):
    with serve() as example:
        write(tmp_path, {"dryrig.toml": example.config})
        done = dryrig("capture", QUERY, "--id", "battery", cwd=tmp_path)
        assert done.returncode == 0
        assert "Wrote fixtures/battery.json, tagged unreviewed" in done.stdout
        (case,) = replay(project=tmp_path, trials=2).cases
    assert (case.outcome, case.tags, case.expected_classes) == ("pass", ("unreviewed",), ("find_investors",))
    caught = {
        "wrong-class": "route",
        "unsure": "route",
        "collapsed-cards": "yield",
        "salesy-why": "tone",
        "missing-source": "schema",
        "leaky-memory": "memory",
    }
    for fault, dimension in caught.items():
        with serve([fault]) as example:
            (case,) = replay(project=tmp_path, url=example.url, memory={"url": example.memory_url}).cases
        assert case.outcome == "fail"
        assert {check.dimension for check in case.unmet} == {dimension}


def test_captures_of_one_query_and_thread_stay_apart(capture, tmp_path):
    with serve() as example:
        write(tmp_path, {"dryrig.toml": example.config, "docs/fixtures/.keep": ""})
        plain = [capture("who else should I talk to", "--input", '{"thread_id": "t"}') for _ in range(2)]
        seeded = capture("who else should I talk to", "--seed", "find me investors")
        capture("summarize my meeting", "--no-cards")
        assert replay(project=tmp_path, trials=2).counts["pass"] == 4
    assert seeded["file"].startswith("docs/fixtures/find_warm_intros_")
    assert [saved["fixture"]["asserts"]["memory.context_used"] for saved in (*plain, seeded)] == [False, False, True]


@pytest.mark.parametrize(
    ("fault", "check"),
    [
        ("no-rows", "events.tpl.count_min"),
        ("salesy-why", TONE),
        ("salesy-text", TONE),
        ("missing-source", "events.tpl.contact_card.required_fields"),
        ("empty-why", "events.tpl.contact_card.required_fields"),
        ("amnesia", "memory.context_used"),
    ],
)
def test_a_bad_answer_does_not_become_the_expected_one(capture, tmp_path, fault, check):
    with serve([fault]) as example:
        write(tmp_path, {"dryrig.toml": example.config})
        assert failed(capture(QUERY, "--seed", "We are raising in spring.")["checks"]) == [check]
        assert replay(project=tmp_path).outcome == "fail"
    with serve() as example:
        assert replay(project=tmp_path, url=example.url, memory={"url": example.memory_url}).outcome == "pass"


def test_the_terminal_says_what_fails(mock, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mock.answers(crayon("a\x1b[2J", cards=0))
    done = CliRunner().invoke(command, ["q", "--url", mock.url])
    assert done.exit_code == 1
    assert "\x1b" not in done.stdout
    assert max(map(len, done.stdout.splitlines())) <= 80
    assert all(words in done.stdout for words in ("fails its own fixture", "observed: 0 cards", "--no-cards"))


@pytest.mark.parametrize(
    "answer",
    [Answer(["no"], status=500), crayon(more=[event("error", "boom")]), Answer(crayon().pieces, ending="cut")],
)
def test_an_error_writes_nothing(capture, mock, tmp_path, answer):
    mock.answers(answer)
    with pytest.raises(RunError, match="no fixture was written"):
        capture("q", "--url", mock.url)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["q", "--id", "mine"], "never overwritten"),
        (["q", "--id", "in_a_list"], r"mine.json:2: the id 'in_a_list' is already used"),
        (["q", "--id", "../out"], "an id is"),
        (["q", "--id", "dryrig.lock"], "name of the lock"),
        (["q", "--id", ""], "an id is"),
        ([" "], "the query is empty"),
        (["my key is sk-" + "a" * 30], "holds a secret"),
        (["q", "--input", '{"auth": [{"api_key": "open-sesame"}]}'], "holds a secret"),
        (["q", "--input", "[1]"], "a JSON object"),
        (["q", "--input", "{"], "--input:1"),
        (["q", "--input", '{"seed_thread_messages": [{"role": "x"}]}'], "role|content"),
    ],
)
def test_bad_input_is_rejected_before_any_call(capture, mock, tmp_path, arguments, cause):
    write(tmp_path, {"fixtures/mine.json": [fixture("in_a_list")]})
    before = (tmp_path / "fixtures/mine.json").read_text()
    with pytest.raises(InvalidInput, match=cause):
        capture(*arguments, "--url", mock.url)
    assert not mock.calls
    assert [file.read_text() for file in tmp_path.rglob("*.json")] == [before]


def test_a_fixture_that_no_run_would_read_says_so(capture, mock, tmp_path):
    assert "`paths`" not in str(capture("q", "--url", mock.url)["notes"])
    write(tmp_path, {"dryrig.toml": 'paths = ["own.json"]', "own.json": fixture("own")})
    assert "add it to `paths`" in capture("q", "--url", mock.url)["notes"][-1]


def test_an_echoed_key_reaches_neither_the_file_nor_the_output(capture, mock, tmp_path, monkeypatch):
    monkeypatch.setenv("TENANT", key := "tenant-0123456789")
    write(tmp_path, {"dryrig.toml": f'[pipeline]\nurl = "{mock.url}"\nheaders = {{ X-Tenant = "${{TENANT}}" }}'})
    pieces = [event("text", key[:7]), event("text", key[7:]), card(key), card("note", **{key: key})]
    mock.answers(crayon(key, more=pieces))
    document = capture("q")
    assert key[7:] not in json.dumps(document)
    assert "an assert is left out" in " ".join(document["notes"])
    assert replay(project=tmp_path).outcome == "pass"


@pytest.mark.parametrize(
    ("answer", "has", "lacks"),
    [
        (crayon("../a b", cards=0, more=[card("odd.name"), card("count")]), "card_shape", "events.tpl"),
        (crayon(cards=1, more=[card(extra="x", score=0)]), "score is not required", '"extra"]'),
        (crayon(classification={"class": 7, "confidence": 0.3}), "confidence is only 0.3", '_min": 0.7'),
        (crayon(classification={"class": "a", "confidence": 93}), '_min": 83', "is only"),
        (Answer([event("tpl", {"name": "chart", "templateProps": {"n": 1}})]), "no prose", TONE),
        (Answer(['{"classification": {"class": "a"}, "text": "Hi"}']), "none is required", "events.tpl"),
        (Answer(['data: {"choices": [{"delta": {"content": "Hi"}}]}\n\n', "data: [DONE]\n\n"]), "regex", "events.tpl"),
    ],
)
def test_other_shapes_of_answer_give_fixtures_that_pass(capture, mock, tmp_path, answer, has, lacks):
    mock.answers(answer)
    document = capture("q", "--url", mock.url)
    proposed = json.dumps([document["fixture"], document["notes"]])
    assert has in proposed
    assert lacks not in proposed
    assert document["file"].count("/") == 1
    assert replay(project=tmp_path, url=mock.url).outcome == document["outcome"] == "pass"
    mock.answers(Answer([event("text", " ")]))
    assert replay(project=tmp_path, url=mock.url).outcome == "fail"


def test_an_empty_url_means_the_configured_one(capture, mock, tmp_path):
    write(tmp_path, {"dryrig.toml": f'[pipeline]\nurl = "{mock.url}"'})
    assert capture(QUERY, "--url", "")["outcome"] == "pass"
