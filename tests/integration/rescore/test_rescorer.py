import shutil

import pytest

from support import write
from support.mock_pipeline import Answer, crayon, fixture
from support.team import WRONG, kill, outcomes

CLASS = "classification.class"


def snapshot(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_current_checks_score_saved_traces_and_nothing_is_sent(team):
    team.write(*map(fixture, ("same", "mended", "tightened", "edited", "gone", "broken")))
    team.mock.by_query(mended=WRONG, broken=Answer(status=500))
    run = team.run(wrong=None)
    before, calls = snapshot(run), len(team.mock.calls)
    team.write(
        fixture("same"),
        fixture("mended", asserts={CLASS: "find_talent"}),
        fixture("tightened", min_results=6),
        fixture("edited", "another query"),
        fixture("broken", min_results=0),
        fixture("new"),
    )
    document = team.json("rescore", run, "--output", "out", status=1)
    assert outcomes(document) == {
        "same": "pass",
        "mended": "pass",
        "tightened": "fail",
        "edited": "skipped",
        "broken": "error",
        "new": "skipped",
    }
    assert len(team.mock.calls) == calls
    assert snapshot(run) == before
    assert document["timings"] == "recorded"
    assert len(list((team.folder / "out").iterdir())) >= 3
    text = team.command("rescore", "latest").output
    for words in ("timings and costs are as recorded", "input changed since the run: edited", "among the cases: gone"):
        assert words in text
    assert [entry["id"] for entry in team.json("history")["runs"]] == [run.name]

    team.json("run", "--resume", document["run_dir"], "--url", team.mock.url, status=1)
    assert sorted(team.mock.queries[calls:]) == ["another query", "new"]


def test_unchanged_files_give_the_same_document(team):
    team.write(
        fixture("a", trials=3), fixture("b", differs_from="a"), fixture("c", thread="t"), fixture("d", thread="t")
    )
    team.mock.answer = lambda call: crayon(
        "other" if call.body["query"] == "c" else "find_investors", usage={"cost": 0.5}
    )
    first = team.json("run", "--url", team.mock.url, status=1)
    again = team.json("rescore", "latest", status=1)
    assert outcomes(first) == {"a": "pass", "b": "fail", "c": "fail", "d": "inconclusive"}
    assert (again["cases"], again["summary"]) == (first["cases"], first["summary"])


@pytest.mark.parametrize(
    "setting",
    [
        'method = "PUT"',
        'body = { query = "{query}", mode = "new" }',
        "isolate = false",
        'dialect = "crayon"',
        'fields = { "classification.class" = "intent" }',
        'metadata = ["contact_card"]',
        '[memory]\nkind = "body"',
    ],
)
def test_a_setting_that_shapes_the_call_is_part_of_the_input(team, setting):
    team.write(fixture("a"))
    run = team.run()
    write(team.folder, {"dryrig.toml": f"[pipeline]\n{setting}"})
    document = team.json("rescore", run, status=3)
    assert outcomes(document) == {"a": "skipped"}
    assert "[pipeline]" in document["cases"][0]["checks"][0]["message"]


def test_other_settings_are_not_and_a_resumed_run_sends_again(team):
    team.write(fixture("a"))
    write(team.folder, {"dryrig.toml": '[pipeline]\nbody = { query = "{query}" }'})
    run = team.run()
    more = 'url = "${NOT_SET}"\ntimeout = 5\nheaders = { Key = "${NOT_SET}" }'
    write(team.folder, {"dryrig.toml": f'[pipeline]\nbody = {{ query = "{{query}}" }}\n{more}'})
    team.json("rescore", run)
    write(team.folder, {"dryrig.toml": '[pipeline]\nbody = { query = "now {query}" }'})
    team.json("run", "--resume", run, "--url", team.mock.url)
    assert team.mock.queries == ["a", "now a"]


def test_checks_over_trials_and_cases(team):
    team.write(fixture("wavers", trials=2, min_results=1), fixture("a"), fixture("b"), fixture("few"))
    team.mock.answers(crayon(), WRONG, crayon())
    run = team.run(wrong=None, concurrency=1)
    team.write(
        fixture("wavers", min_results=2),
        fixture("a", asserts={"latency_ms_p95_max": 0.001}),
        fixture("b", differs_from="a"),
        fixture("few", trials=2),
    )
    document = team.json("rescore", run, status=1)
    unmet = {case["id"]: [c["name"] for c in case["checks"] if c["outcome"] != "pass"] for case in document["cases"]}
    assert unmet == {"wavers": ["stability"], "a": ["latency_ms_p95_max"], "b": ["differs_from"], "few": ["run"]}


def test_a_turn_is_rescored_only_after_the_same_earlier_turns(team):
    turns = [fixture(f"{thread}{number}", thread=thread) for thread in "abc" for number in (0, 1)]
    team.write(*turns)
    run = team.run(wrong=["c0"])
    team.write(
        fixture("a0", "edited", thread="a"), turns[1], turns[3], fixture("c0", thread="c", min_results=1), turns[5]
    )
    expected = {"a0": "skipped", "a1": "skipped", "b1": "skipped", "c0": "pass", "c1": "pass"}
    assert outcomes(team.json("rescore", run, status=3)) == expected


def test_a_masked_secret_lets_no_check_pass(team):
    key = "sk-" + "a1" * 15
    leak = {"checks": [{"output_lacks": {"regex": "sk-\\w+"}}]}
    team.mock.answer = lambda call: crayon(text="nothing here" if call.body["query"] == "clean" else f"use {key}")
    team.write(fixture("leaks", **leak), fixture("later"), fixture("clean"), fixture("class"))
    run = team.run(wrong=None)
    assert key not in (run / "trials.jsonl").read_text()
    team.write(
        fixture("leaks", **leak), fixture("later", **leak), fixture("clean", **leak), fixture("class", min_results=1)
    )
    expected = {"leaks": "fail", "later": "inconclusive", "clean": "pass", "class": "pass"}
    assert outcomes(team.json("rescore", run, status=1)) == expected


def test_evidence_that_was_not_saved_never_passes(team):
    hook = {"command": "touch ran", "event": "Stop", "files": {"own.txt": "mine"}}
    write(team.folder, {"a.dryrig.json": [{"id": name, "hook": hook, "checks": ["allowed"]} for name in "abc"]})
    run = team.run()
    checks = {"a": {"file_contains": {"path": "own.txt", "text": "mine"}}, "b": {"tool_not_used": "Bash"}}
    checks["c"] = {"file_created": "ran"}
    write(team.folder, {"a.dryrig.json": [{"id": name, "hook": hook, "checks": [checks[name]]} for name in "abc"]})
    assert outcomes(team.json("rescore", run, status=3)) == {"a": "inconclusive", "b": "inconclusive", "c": "pass"}


def test_a_new_rubric_is_not_paid_for_and_does_not_pass(team):
    team.write(fixture("a"), fixture("b"))
    run = team.run()
    team.write(fixture("a"), fixture("b", checks=[{"rubric": "It is polite."}]))
    assert outcomes(team.json("rescore", run, status=3)) == {"a": "pass", "b": "inconclusive"}


def test_killed_sharded_and_moved_runs(team, tmp_path):
    team.write(*map(fixture, "bcde"))
    killed = team.run(concurrency=1)
    kill(killed, keep=1)
    assert list(outcomes(team.json("rescore", killed, status=3)).values()) == ["pass", *["skipped"] * 3]
    moved = shutil.move(team.shard("1/2", "fixtures"), tmp_path / "downloaded")
    team.write(*map(fixture, "abcde"))
    assert outcomes(team.json("rescore", moved, status=3)) == {"a": "skipped", "b": "pass", "d": "pass"}


def test_a_run_is_scored_by_its_own_project(team, tmp_path, monkeypatch):
    team.write(fixture("a", asserts={"tone.banned_phrases.must_be_absent": True}))
    run = team.run()
    write(team.folder, {"dryrig.toml": '[pipeline.tone]\nbanned = ["Here you"]\n'})
    monkeypatch.chdir(tmp_path)
    assert outcomes(team.json("rescore", run, status=1)) == {"a": "fail"}


def test_what_cannot_be_rescored_is_rejected_and_leaves_nothing(team):
    team.write(fixture("a"))
    run = team.run()
    team.write(fixture("other"))
    assert "none of the cases" in team.command("rescore", run).stderr
    team.write(fixture("a"))
    team.json("run", "fixtures/all.json", "--url", team.mock.url)
    (team.folder / "fixtures/all.json").rename("fixtures/moved.json")
    assert "give their PATH" in team.command("rescore", "latest").stderr
    trials = run / "trials.jsonl"
    trials.write_text(trials.read_text().replace('"type":"card"', '"type":"hologram"'))
    for reference, words in (
        (run, "the trace of 'a' is damaged"),
        ("fixtures/", "no run.json"),
        ("lates", "mean latest?"),
    ):
        done = team.command("rescore", reference)
        assert done.exit_code == 2
        assert words in done.stderr
    assert not list(team.folder.glob(".dryrig/rescored/*"))
