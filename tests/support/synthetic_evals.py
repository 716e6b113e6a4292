"""Cases scored on traces that a test makes up, so that many small ones cost nothing."""

from pathlib import Path

from dryrig import RunError, Trace
from dryrig.cases.parser import cases_from_mappings
from dryrig.config import Config
from dryrig.core.events import ModelRequest, SkillLoad
from dryrig.evals.scoring import score_eval_case, score_eval_trial
from dryrig.runner.trial import error_trial
from dryrig.runs.scoring import skipped_trial

OFFERED = {"a": "Use for a.", "b": "Use for b."}


def case_of(**written):
    return cases_from_mappings([{"id": "c", **written}], Config(Path.cwd()))[0]


def trace(*fired, events=(), output="", offered=OFFERED):
    loads = [SkillLoad(name=name, via="tool") for name in fired]
    return Trace(
        target="agent",
        cli="claude",
        observed=("requests", "output", "tools", "hooks", "files"),
        events=(ModelRequest(skills=offered), *events, *loads),
        final_text=output,
    )


def result_of(case, answers):
    """`answers` has a letter for each trial of each prompt, or (arm, prompt): the skill that fired, `.` for none,
    `*` for both, `!` for an error and `-` for a trial that never ran. A trace may stand for a letter."""
    trials = []
    for number in range(1, case.planned() + 1):
        cell = case.experiment.cell(number)
        answer = answers[(cell.arm, cell.prompt) if cell.arm else cell.prompt][(number - 1) // case.planned(1)]
        if answer == "!":
            trials.append(error_trial(case, number, RunError("HTTP 500"))[0])
        elif answer == "-":
            trials.append(skipped_trial(case, number, "the limit"))
        else:
            made = answer if isinstance(answer, Trace) else trace(*{".": "", "*": "ab"}.get(answer, answer))
            trials.append(score_eval_trial(case, number, made))
    return score_eval_case(case, {case.id: trials})


def messages(result):
    return "\n".join([*(f"{check.name} {check.message}" for check in result.checks), *result.notes])
