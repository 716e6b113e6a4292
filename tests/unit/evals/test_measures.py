"""From what a model did to rates and outcomes."""

import jsonschema
import pytest
from msgspec.structs import replace
from scipy import stats

from dryrig import InvalidInput, checks
from dryrig.cases.parser import read_cases
from dryrig.cases.schema import case_schema
from dryrig.core.events import ToolCall
from dryrig.reports.junit import junit_report
from dryrig.reports.markdown import markdown_report
from dryrig.reports.terminal import terminal_report
from dryrig.runs.results import RunResult
from support import write
from support.synthetic_evals import case_of, messages, result_of, trace


def trigger(relevant, irrelevant=(), **keys):
    answers = {f"p{n}": item for n, item in enumerate(relevant)} | {f"n{n}": item for n, item in enumerate(irrelevant)}
    prompts = {kind: [name for name in answers if name[0] == kind] for kind in "pn"}
    section = {"skill": "a", "prompts": prompts["p"], "irrelevant_prompts": prompts["n"], **keys}
    return result_of(case_of(trials=len(next(iter(answers.values()))), trigger=section), answers)


def ab(baseline, other, wanted=None, **keys):
    arms = {"old": baseline, "new": other}
    answers = {(arm, f"p{n}"): item for arm, letters in arms.items() for n, item in enumerate(letters)}
    section = {"prompts": [f"p{n}" for n in range(len(other))], "arms": dict.fromkeys(arms), **keys}
    return result_of(case_of(trials=len(other[0]), ab=section, checks=wanted or [{"skill_resolved": "a"}]), answers)


def selection(of_a, of_b, **keys):
    section = {"prompts": {"a": ["pa"], "b": ["pb"]}, **keys}
    return result_of(case_of(trials=len(of_a), selection=section), {"pa": of_a, "pb": of_b})


def test_the_rates_of_a_trigger_case():
    result = trigger(["aaaa", "a.b*"], ["a...", "b..."], min_recall=0.75)
    assert result.outcome == "pass"
    assert [result.rate(name).rate for name in ("recall", "false_positive", "precision")] == [0.75, 0.125, 6 / 7]
    item = result.rate("recall", prompt="p1")
    assert (item.hits, item.trials) == (2, 4)
    assert item.interval == pytest.approx(stats.binomtest(2, 4).proportion_ci(method="wilson"), abs=1e-5)
    assert result.matrix == {"a": {"a": 6, "b": 2, "(none)": 1}, "(none)": {"(none)": 6, "a": 1, "b": 1}}
    assert "set max_false_positive to limit that" in messages(result)


def test_the_prompt_is_the_unit():
    rate = trigger(["aaaa", ".!!!"], min_recall=0).rate("recall")
    assert (rate.rate, rate.hits, rate.trials, rate.errors) == (0.5, 4, 5, 3)
    few, many = (trigger(["a" * n, "." * n] * 2, min_recall=0).rate("recall").interval for n in (2, 20))
    assert few == many


@pytest.mark.parametrize(
    ("relevant", "irrelevant", "keys", "outcome", "message"),
    [
        (["aaaa."], [], {"min_recall": 0.8}, "pass", ""),
        (["aaa.."], [], {"min_recall": 0.8}, "fail", "0.6 (95% interval"),
        (["aa"], ["a."], {"max_false_positive": 0.4}, "fail", '1 of 2: "n0"'),
        (["aa"], ["aa"], {"min_precision": 0.6}, "fail", "2 of 4 firings"),
        ([".."], [".."], {"min_precision": 0.6}, "inconclusive", "nothing fired"),
        (["!!"], ["!!"], {"min_recall": 0, "max_false_positive": 1}, "error", "HTTP 500"),
        (["aa"], ["!!"], {"min_recall": 0.5, "max_false_positive": 0.1}, "error", "no trial gave an answer"),
        (["aa"], [".!"], {"max_false_positive": 0.1}, "error", "could have taken it past"),
        (["a!!!!"], [], {"min_recall": 0.8}, "error", "4 more gave no answer"),
        (["aaaa!"], [], {"min_recall": 0.8}, "pass", "error in 1 of 5 trials"),
        (["a", "a", "a", "!"], [], {"min_recall": 0.5}, "error", "HTTP 500"),
        (["a.!"], [], {"min_recall": 0.6}, "fail", ""),
        (["aaa-"], [], {"min_recall": 0.5}, "skipped", "the limit"),
        ([".---"], [], {"min_recall": 0.5}, "skipped", ""),
        (["...-"], [], {"min_recall": 0.5}, "fail", ""),
        (["aa"] * 4 + [".."], [], {"min_recall": 0.8}, "pass", 'every trial went wrong on "p4"'),
        (["aa"] * 4 + [".."], [], {"min_recall": 0.8, "per_prompt": True}, "fail", 'min_recall "p4"'),
        (["aaaaa"], [], {"min_recall": 0.8, "confidence": 0.95}, "inconclusive", "about 11 more trials"),
        (["a" * 16], [], {"min_recall": 0.8, "confidence": 0.95}, "pass", ""),
        (["a"] * 16, [], {"min_recall": 0.8, "confidence": 0.95}, "inconclusive", "1 new prompt"),
        (["a"] * 17, [], {"min_recall": 0.8, "confidence": 0.95}, "pass", ""),
        (["aaa.."], [], {"min_recall": 0.8, "confidence": 0.95}, "inconclusive", "would decide"),
        (["....."], [], {"min_recall": 0.8, "confidence": 0.95}, "fail", ""),
        (["a"], ["."], {"max_false_positive": 0, "confidence": 0.95}, "inconclusive", "no number of further trials"),
        (
            ["b.."],
            [],
            {"min_recall": 0.5},
            "fail",
            'in 3 of 3 trials, as "Use for a.". The model chose: no skill x2, b',
        ),
        ([[trace(offered={"a": ""})]], [], {"min_recall": 0.5}, "fail", "by its name alone"),
        ([], [[trace(offered={})]], {"max_false_positive": 0}, "error", "not offered"),
        ([], [[replace(trace(), events=())]], {"max_false_positive": 0}, "error", "the model was never asked"),
        (["b"], ["a"], {"min_recall": 1, "max_false_positive": 0, "fired": {"skill_resolved": "b"}}, "pass", ""),
        (["a"], ["a"], {"max_false_positive": 0, "fired": lambda trace: 1 / 0}, "error", "ZeroDivisionError"),
        (["a"], ["a"], {"max_false_positive": 0, "fired": lambda trace: trace.egress}, "inconclusive", "no record"),
    ],
)
def test_the_outcome_of_a_trigger_case(relevant, irrelevant, keys, outcome, message):
    result = trigger(relevant, irrelevant, **keys)
    assert (result.outcome, message in messages(result)) == (outcome, True), messages(result)


def test_a_skill_that_was_chosen_and_blocked_is_no_miss():
    refused = ToolCall(id="1", name="Skill", input={"skill": "a"}, status="denied")
    result = trigger([], [[trace(events=[refused])]], max_false_positive=0)
    assert result.outcome == "error"
    assert "the model chose a, which did not load" in messages(result)


@pytest.mark.parametrize(("second", "outcome"), [("a", "pass"), (trace("a", output="oops"), "fail"), ("!", "error")])
def test_checks_beside_a_trigger_hold_in_every_trial(second, outcome):
    section = {"skill": "a", "prompts": ["p"], "min_recall": 0.5}
    case = case_of(trials=2, trigger=section, checks=[{"output_lacks": "oops"}])
    assert result_of(case, {"p": ["a", second]}).outcome == outcome


@pytest.mark.parametrize(
    ("of_a", "of_b", "keys", "outcome"),
    [
        ("aa", "b.", {}, "pass"),
        ("aa", "bb", {"confidence": 0.95}, "pass"),
        ("aa", "b*", {}, "fail"),
        ("aa", "bc", {}, "fail"),
        ("aa", "ba", {"max_collision": 0.5}, "pass"),
        ("aa", "b.", {"min_recall": 0.7}, "fail"),
        ("aa", "..", {}, "inconclusive"),
        ("aa", "b!", {}, "error"),
    ],
)
def test_the_outcome_of_a_selection_case(of_a, of_b, keys, outcome):
    assert selection(of_a, of_b, **keys).outcome == outcome


def test_the_matrix_counts_every_skill_that_fired():
    result = selection("a.!", "*ba")
    assert result.matrix == {"a": {"a": 1, "(none)": 1, "(error)": 1}, "b": {"a": 2, "b": 2}}
    assert result.rate("collision", skill="b").hits == 2
    assert "also fired: a x2" in messages(result)


@pytest.mark.parametrize(
    ("baseline", "other", "keys", "outcome"),
    [
        (["."] * 6, ["a"] * 6, {"better": "new"}, "pass"),
        (["." * 20] * 3, ["a" * 20] * 3, {"better": "new"}, "inconclusive"),
        (["a"] * 6, ["a"] * 6, {"better": "new"}, "fail"),
        (["a"] * 6, ["."] * 6, {"better": "new"}, "fail"),
        (["!"] * 6, ["a"] * 6, {"better": "new"}, "error"),
        ([".!"] * 6, ["a!"] * 6, {"better": "new"}, "error"),
        (["a."], ["aa"], {"min_lift": 0.5}, "pass"),
        (["a."], ["aa"], {"min_lift": 0.6}, "fail"),
        ([".!"], ["aa"], {"min_lift": 0.6}, "error"),
        (["a."], ["aa"], {"min_lift": 0, "confidence": 0.9}, "inconclusive"),
        (["aa"], ["a."], {"min_lift": -0.5}, "pass"),
        (["aa"], ["a."], {"min_rate": 0.6}, "fail"),
        (["!!"], ["aa"], {"min_rate": 0.6}, "error"),
    ],
)
def test_the_outcome_of_an_ab_case(baseline, other, keys, outcome):
    assert ab(baseline, other, **keys).outcome == outcome


def test_each_check_is_a_rate_and_comparisons_are_corrected():
    wanted = [{"skill_resolved": "a"}, checks.skill_resolved("b")]
    result = ab(["b" * 7 + "*"], ["*" * 7 + "b"], wanted, min_rate=0.8)
    assert [result.rate(name, arm="new").hits for name in ("skill_resolved", "skill_resolved 2")] == [7, 8]
    p = stats.fisher_exact([[7, 1], [1, 7]]).pvalue
    assert [item.p for item in result.comparisons] == pytest.approx([p, 1, p])
    assert [item.adjusted_p for item in result.comparisons] == pytest.approx([3 * p, 1, 3 * p])
    assert [item.difference for item in result.comparisons] == [0.75, 0, 0.75]


def test_a_prompt_stays_text_in_every_report():
    prompt = "a|b `c` <img src=x> \x1b[2J\nnext"
    case = case_of(trigger={"skill": "a", "prompts": [prompt, "x" * 300], "min_recall": 0})
    cases = (result_of(case, {prompt: "a", "x" * 300: "a"}),)
    run = RunResult(
        run_dir="r", started_at="", duration_ms=0, interrupted=False, cases=cases, latency_ms={}, cost_usd=0
    )
    terminal = [line for line in terminal_report(run, 80) if "/1" in line]
    assert len(terminal) == 2
    assert all(len(line) <= 80 and line.isprintable() for line in terminal)
    assert "| `` a\u00a6b `c` <img src=x> \\x1b[2J next `` | 1.00 |" in markdown_report(run)
    assert b'<property name="recall" value="1"' in junit_report(run)
    assert b"<img" not in junit_report(run)


TRIGGER = "id: a\ntrigger:\n  skill: a\n  prompts: [p]\n"
AB = "id: a\nchecks: [blocked]\nab:\n  prompts: [p]\n  min_rate: 0\n  arms:\n    x: {}\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TRIGGER, ":2: .*could never fail"),
        (TRIGGER + "  min_recal: 1", ":5: .*did you mean 'min_recall'"),
        (TRIGGER + "  min_recall: 80", ":5: min_recall"),
        (TRIGGER + "  max_false_positive: 0", ":5: .*without `irrelevant_prompts`"),
        (TRIGGER + "  min_recall: 1\n  irrelevant_prompts: [p]", ":4: .*given twice"),
        (TRIGGER + "  min_recall: 1\n  script: []", ":6: script is for a scripted model"),
        (TRIGGER + "  min_recall: 1\n  skills: nowhere", ":6: .*has no SKILL.md"),
        (TRIGGER + "  min_recall: 1\n  cli: [claude, claude]", ":6: cli is one name"),
        (TRIGGER + "  min_recall: 1\npass_rate: 0.5", ":6: pass_rate is not for trigger"),
        (TRIGGER + "  stop_at_selection: true\nchecks: [{tool_not_used: Bash}]", ":5: stop_at_selection ends a run"),
        ("id: a\nselection:\n  prompts: [p]", ":3: prompts: expected a mapping"),
        (AB, ":6: arms"),
        (AB + "    y: {plugin_dirs: .}", ":8: .*did you mean 'plugin_dir'"),
        (AB + "    y: {}\n  better: x", ":9: better: x is the first arm"),
        (AB.replace("[blocked]", "[]") + "    y: {}", ":3: .*needs `checks`"),
        ("id: a\nchecks: [blocked]\nagent: {prompt: p, live: true, script: []}", ":3: .*this case is `live`"),
    ],
    ids=range(16),
)
def test_a_mistake_names_its_line(tmp_path, text, message):
    with pytest.raises(InvalidInput, match=rf"c\.yaml{message}"):
        read_cases(write(tmp_path, {"c.yaml": text}) / "c.yaml")


def test_a_list_of_clis_gives_a_case_for_each(tmp_path):
    written = {"id": "a", "trigger": {"skill": "a", "prompts": ["p"], "min_recall": 1, "cli": ["claude", "codex"]}}
    written["trigger"]["skills"] = "a"
    cases = read_cases(write(tmp_path, {"c.json": written, "a/SKILL.md": "text"}) / "c.json")
    files = {case.id: list(case.experiment.arms[""].spec.files) for case in cases}
    assert files == {"a[claude]": [".claude/skills/a/SKILL.md"], "a[codex]": [".agents/skills/a/SKILL.md"]}
    validator = jsonschema.Draft202012Validator(case_schema())
    assert validator.is_valid(written)
    assert not validator.is_valid({**written, "trigger": {**written["trigger"], "min_recal": 1}})


def test_the_order_of_arms_is_part_of_what_a_saved_trial_means():
    sections = [{"prompts": ["p"], "arms": dict.fromkeys(order), "min_rate": 0} for order in ("xy", "yx")]
    item, other = (case_of(ab=section, checks=["blocked"]) for section in sections)
    assert item.fingerprint != other.fingerprint
    assert item.input_fingerprint != other.input_fingerprint
    assert case_of(ab={**sections[0], "min_rate": 1}, checks=["allowed"]).input_fingerprint == item.input_fingerprint


def test_a_prompt_that_never_reached_the_model_is_no_miss_of_a_custom_check():
    unasked = replace(trace(), events=())
    result = trigger([], [[unasked]], max_false_positive=0, fired={"tool_used": "Skill"})
    assert (result.outcome, "never asked" in messages(result)) == ("error", True)


@pytest.mark.parametrize(
    ("answers", "outcome"), [("aaaaaa!!", "error"), ("a" * 15 + "!", "pass"), ("....----", "skipped")]
)
def test_a_confidence_gate_allows_for_lost_trials_by_its_interval(answers, outcome):
    assert trigger([answers], min_recall=0.6, confidence=0.95).outcome == outcome
