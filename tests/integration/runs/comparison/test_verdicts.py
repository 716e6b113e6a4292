import shutil

import pytest

from dryrig.runs.reader import SavedRun, find_baseline
from support import write
from support.mock_pipeline import Answer, crayon, fixture
from support.team import WRONG, kill


def verdicts(changes):
    return {change["id"]: change["verdict"] for change in changes}


def test_every_kind_of_change_is_listed(team):
    either = {"class_expected": ["find_investors", "find_talent"]}
    common = [*map(fixture, ("same", "breaks", "fixed", "stuck", "errs")), fixture("drifts", **either)]
    team.write(*common, fixture("old"), fixture("loosened"), fixture("worse", min_results=5, class_expected="x"))
    before = team.run(wrong=["fixed", "stuck", "loosened"])
    team.write(
        *common, fixture("new"), fixture("loosened", **either), fixture("worse", min_results=5, class_expected="x")
    )
    wrong = dict.fromkeys(("breaks", "stuck", "drifts", "loosened", "new"), WRONG)
    team.mock.by_query(**wrong, errs=Answer(status=500), worse=crayon(cards=1))
    after = team.run(wrong=None)

    found = team.json("compare", before, after.name, status=1)
    assert verdicts(found["new_failures"]) == {"new": None, "breaks": "unconfirmed", "worse": "unconfirmed"}
    assert {change["id"]: change["edited"] for change in found["fixes"]} == {"fixed": "", "loosened": "checks"}
    assert set(verdicts(found["class_changes"])) == {"breaks", "fixed", "drifts"}
    assert [list(verdicts(found[key])) for key in ("undecided", "added", "removed")] == [["errs"], ["new"], ["old"]]
    assert found["still_failing"] == ["stuck"]
    text = team.command("compare", "latest~1").output
    for words in ("breaks: pass -> fail", "unconfirmed: one trial against one", "find_investors -> find_talent"):
        assert words in text
    assert "--filter id=breaks" in text
    assert "3 new failures, 1 undecided, 3 class changes, 2 fixes" in text


def test_trials_tell_change_from_noise(team):
    team.write(fixture("breaks"), fixture("blip"), fixture("same"))
    before = team.run(trials=5)
    blip = iter([WRONG])
    answers = {"breaks": lambda: WRONG, "blip": lambda: next(blip, crayon()), "same": crayon}
    team.mock.answer = lambda call: answers[call.body["query"]]()
    found = team.json("compare", before, team.run(wrong=None, trials=5), status=1)
    assert verdicts(found["new_failures"]) == {"breaks": "confirmed", "blip": "noise"}
    assert found["new_failures"][0]["p_value"] == pytest.approx(1 / 252)
    assert verdicts(found["class_changes"]) == {"breaks": "confirmed"}


def test_only_flakiness_from_before_excuses_a_failure(team, down_url):
    team.write(fixture("flaky"), fixture("fixed_once"))
    runs = [team.run(wrong=wrong) for wrong in ([], ["flaky"], [], ["flaky", "fixed_once"], [], ["flaky"])]
    assert verdicts(team.json("compare", runs[4], runs[5])["new_failures"]) == {"flaky": "noise"}
    assert verdicts(team.json("compare", runs[0], runs[1], status=1)["new_failures"]) == {"flaky": "unconfirmed"}
    again = team.json("compare", runs[4], team.run(wrong=["fixed_once"]), status=1)
    assert verdicts(again["new_failures"]) == {"fixed_once": "unconfirmed"}
    blind = team.json("compare", runs[4], runs[5], "--store", down_url, status=1)
    assert "flaky cases are not known" in blind["notes"][0]
    assert "hunter2" not in str(blind)


def test_flakiness_excuses_no_other_check_and_no_lasting_failure(team):
    team.write(fixture("a", class_expected="find_investors", min_results=5))
    good = [team.run(wrong=wrong) for wrong in ("", "a", "", "a", "")][-1]
    team.mock.by_query(a=crayon(cards=1))
    assert verdicts(team.json("compare", good, team.run(wrong=None), status=1)["new_failures"]) == {"a": "unconfirmed"}
    assert [team.command("compare", good, team.run(wrong="a")).exit_code for _ in range(3)] == [0, 0, 1]


def test_a_flaky_check_does_not_excuse_another_of_its_name(team):
    team.write(fixture("a", checks=[{"output_contains": "first"}, {"output_contains": "second"}]))
    for text in (*("first second", "second") * 2, "first second", "first"):
        team.mock.answers(crayon(text=text))
        team.run(wrong=None)
    assert verdicts(team.json("compare", status=1)["new_failures"]) == {"a": "unconfirmed"}


def test_failures_that_are_each_noise_are_not_noise_together(team):
    team.write(*map(fixture, "abcdef"))
    before, waiting = team.run(trials=3), {name: iter([WRONG]) for name in "abcdef"}
    team.mock.answer = lambda call: next(waiting[call.body["query"]], crayon())
    found = team.json("compare", before, team.run(wrong=None, trials=3), status=1)
    assert verdicts(found["new_failures"]) == dict.fromkeys("abcdef", "unconfirmed")
    assert team.command("compare").output.count("many cases broke") == 1


def test_ways_to_name_the_runs(team):
    team.write(fixture("a"))
    good = team.run(output="out")
    assert "no earlier run" in team.command("compare").stderr
    shutil.copytree(good, good.with_name("baseline"))
    bad = team.run(wrong="a")
    for arguments in ([], ["baseline"], ["out"], list(team.folder.glob("out/*.json"))):
        assert team.json("compare", *arguments, status=1)["after"]["name"] == bad.name
    assert team.command("compare", "latest").exit_code == 2
    shutil.rmtree(good)
    assert f"bring .dryrig/runs/{good.name}" in team.command("compare", "out").stderr


def test_many_single_failures_add_up(team):
    team.write(*map(fixture, "abcdef"))
    good = team.run()
    assert team.json("compare", good, team.run(wrong="ab"), status=1)["notes"] == []
    assert "6 cases broke" in team.json("compare", good, team.run(wrong="abcdef"), status=1)["notes"][0]


def test_exit_status(team):
    team.write(fixture("a", class_expected=["find_investors", "find_talent"]), fixture("b"))
    good, drifted, part, killed = team.run(), team.run(wrong=["a"]), team.run(filter="b"), team.run()
    kill(killed, keep=2)
    for arguments, status in (
        ((good, good), 0),
        ((good, drifted), 0),
        ((good, drifted, "--strict"), 1),
        ((good, part, "--strict"), 1),
        ((good, killed), 3),
        ((part, team.run(filter="a")), 3),
        ((good, "latest~9"), 2),
    ):
        assert team.command("compare", *arguments).exit_code == status, arguments


def test_a_baseline(team):
    hostile = "<img src=x>\x1b[2J`\n# [a](b)"
    team.write(fixture("a"), fixture("b"))
    run = ("run", "--url", team.mock.url)
    assert team.command(*run, "--baseline", "nowhere").exit_code == 2
    assert not team.mock.calls
    first = team.command(*run, "--baseline", "latest", "--filter", "a")
    assert first.exit_code == 0
    assert "no earlier run" in first.stderr
    team.run(filter="b")
    team.mock.by_query(a=crayon(hostile))
    document = team.json(*run, "--baseline", "latest", "--filter", "a", "--output", "out", status=1)
    assert verdicts(document["comparison"]["new_failures"]) == {"a": "unconfirmed"}
    (page,) = team.folder.glob("out/harness-comparison-*.md")
    assert "`` <img src=x>\\x1b[2J` # [a](b) ``" in page.read_text()
    assert "\n# [a]" not in page.read_text()
    assert team.command("compare", "latest~2", "--markdown").stdout == page.read_text()
    assert "\x1b" not in team.command("compare", "latest~2").output


def test_a_later_run_is_no_baseline(team):
    team.write(fixture("a"))
    first, second, _ = team.run(), team.run(), team.run()
    assert find_baseline(SavedRun(second), team.folder).name == first.name
    assert find_baseline(SavedRun(first), team.folder) is None


def test_the_headline_never_says_no_change_beside_a_change(team):
    team.write(*map(fixture, "abcdefgh"))
    for wrong in ("abcdefgh", "") * 3:
        team.run(wrong=wrong)
    found = team.json("compare")
    assert verdicts(found["fixes"]) == dict.fromkeys("abcdefgh", "unconfirmed")
    for wrong, words in (("a", "1 new failure within noise"), ("", "1 fix within noise")):
        team.run(wrong=wrong)
        for command in (["compare"], ["compare", "--markdown"], ["publish", "--baseline", "latest", "--dry-run"]):
            text = team.command(*command).output
            assert words in text
            assert "no change" not in text
    team.run()
    assert "no change (8 cases compared)" in team.command("compare").output


@pytest.mark.parametrize(
    "checks",
    [
        {"class_expected": "other", "checks": [{"output_contains": "second"}]},
        {"checks": [{"output_contains": "first"}, {"output_contains": "second"}]},
    ],
)
def test_a_further_failing_check_is_a_new_failure_with_its_own_cause(team, checks):
    team.write(fixture("a", **checks))
    for text in ("second", "second, reworded"):
        team.mock.answers(crayon(text=text))
        team.run(wrong=None)
    assert team.json("compare")["still_failing"] == ["a"]
    team.mock.answers(crayon(text="neither"))
    team.run(wrong=None)
    (change,) = team.json("compare", status=1)["new_failures"]
    assert change["checks"] == ["output_contains"]
    assert '"second"' in change["message"]
    slack = team.command("publish", "--baseline", "latest", "--to", "slack", "--dry-run").output
    assert "a: FAIL output_contains (and 1 more)" in slack


def test_an_edit_to_labels_is_no_edit_to_the_case(team):
    team.write(fixture("tagged"), fixture("described", description="old"), fixture("tightened", tags=["x"]))
    team.run()
    team.write(
        fixture("tagged", tags=["x"]),
        fixture("described", description="new"),
        fixture("tightened", class_expected="find_investors", min_results=2),
    )
    team.run(wrong=["tagged", "described", "tightened"])
    edits = {change["id"]: change["edited"] for change in team.json("compare", status=1)["new_failures"]}
    assert edits == {"tagged": "", "described": "", "tightened": "checks"}
    history = team.json("history")
    assert [case["id"] for case in history["regressed"]] == ["described", "tagged"]
    assert {case["id"]: case["edited"] for case in history["broken"]} == {key: bool(edits[key]) for key in edits}


@pytest.mark.parametrize(("narrowing", "partial"), [(["--filter", "a"], "--filter a"), (["fixtures/a.json"], None)])
def test_a_partial_run_is_marked_and_is_no_baseline_for_a_whole_one(team, narrowing, partial):
    write(team.folder, {"fixtures/a.json": fixture("a"), "fixtures/b.json": fixture("b")})
    partial, run = partial or narrowing[0], ("run", "--url", team.mock.url, "--baseline", "latest")
    whole = team.run(wrong="b")
    narrowed = team.json(*run, *narrowing)["comparison"]
    assert (narrowed["after"]["partial"], narrowed["removed"][0]["after"]) == (partial, "not run")
    text = team.command("compare").output
    assert "1 not run" in text
    assert f"partial ({partial})" in text
    assert "removed" not in text.lower()
    assert "1 passed (a partial run)" in team.command("publish", "--baseline", "latest", "--dry-run").output
    history = team.json("history")
    assert [entry["partial"] for entry in history["runs"]] == ["", partial]
    assert history["trends"]["pass_rate"] == [0.5]
    assert f"partial: {partial}" in team.command("history").output

    again = team.json(*run, status=1)["comparison"]
    assert (again["before"]["name"], again["still_failing"], again["added"]) == (whole.name, ["b"], [])
    assert narrowed["after"]["name"] in again["notes"][0]
    assert "only some of these cases" in again["notes"][0]


def test_paths_that_hold_every_case_make_no_partial_run(team):
    team.write(fixture("a"), fixture("b"))
    team.run()
    team.json("run", "fixtures", "--url", team.mock.url)
    found = team.json("compare")
    assert [side["partial"] for side in (found["before"], found["after"], *team.json("history")["runs"])] == [""] * 4
