"""`program_called` and `program_not_called`."""

import re
import shlex

import pytest

from dryrig import InvalidInput, checks
from dryrig.core.events import HookFiring, ProgramCall
from dryrig.core.trace import Trace


def trace_of(*lines, faked=("git",)):
    calls = (ProgramCall(name=name, args=tuple(args)) for name, *args in map(shlex.split, lines))
    events = (HookFiring(event="Stop"), *calls)
    return Trace(target="hook", observed=("hooks", "programs"), events=events, faked_programs=faked, cwd="/project")


@pytest.mark.parametrize(
    ("args", "line", "called", "not_called"),
    [
        (["push"], "git push origin", "pass", "fail"),
        ("add {cwd}/a", "git add /project/a", "pass", "fail"),
        (["log", -1], "git log -1", "pass", "fail"),
        (re.compile("push.* -f"), "git -C app push -f", "pass", "fail"),
        (["push"], "git pull", "fail", "pass"),
        (["push", "origin"], "git push", "fail", "pass"),
        (["push"], "git commit -m 'do not push'", "fail", "pass"),
        (["add", "a1.txt"], "git add b1.txt", "fail", "pass"),
        (re.compile("^push"), "git stash push", "fail", "pass"),
        (["push"], "git -C app push", "fail", "inconclusive"),
        (["push", "--force"], "git push origin --force", "fail", "inconclusive"),
        (["push", "--force", "origin"], "git push origin --force", "fail", "inconclusive"),
        (["clean", "-fd"], "git clean -d -f", "fail", "inconclusive"),
        (["clean", "-f"], "git clean --dry-run", "fail", "pass"),
        (["mv", "old.txt", "new.txt"], "git mv new.txt old.txt", "fail", "pass"),
        (["push origin"], "git push origin", "fail", "inconclusive"),
        (["show", 7], "git show 007", "fail", "inconclusive"),
        (["show", 1.0], "git show 1.0", "fail", "inconclusive"),
        (["psuh"], "git push", "fail", "inconclusive"),
        (["push|pull"], "git push", "fail", "inconclusive"),
        (["log", "--format"], "git log --format=%h", "fail", "inconclusive"),
        (["add", "a"], "git add /project/a", "fail", "inconclusive"),
    ],
)
def test_arguments_must_come_first_and_a_near_miss_proves_no_absence(args, line, called, not_called):
    assert checks.program_called("git", args=args).evaluate(trace_of(line)).outcome == called
    assert checks.program_not_called("git", args=args).evaluate(trace_of(line)).outcome == not_called


def test_a_near_miss_proves_no_upper_bound():
    trace = trace_of("git push", "git -C app push", "git show 12", "git show 13")
    bounds = [{"times": 1}, {"at_most": 2}, {"at_least": 1}]
    outcomes = [checks.program_called("git push", **each).evaluate(trace).outcome for each in bounds]
    assert outcomes == ["inconclusive", "pass", "pass"]
    assert checks.program_called("git show 12", times=1)(trace)


@pytest.mark.parametrize("check", [checks.program_called, checks.program_not_called])
@pytest.mark.parametrize(("faked", "advice"), [(("git",), "did you mean 'git'?"), ((), "add it to fake_programs")])
def test_a_program_that_was_not_faked_is_an_error(check, faked, advice):
    result = check("gti").evaluate(trace_of(faked=faked))
    assert result.outcome == "error"
    assert advice in result.observed


@pytest.mark.parametrize(
    "arguments",
    [
        {"name": "/bin/git"},
        {"name": " "},
        {"name": "git push", "args": ["origin"]},
        {"name": "git", "args": [1.5]},
        {"name": "git", "args": [re.compile("x*")]},
        {"name": "git", "at_least": 0},
    ],
)
def test_arguments_that_cannot_work_are_rejected(arguments):
    with pytest.raises(InvalidInput):
        checks.program_called(**arguments)


def test_a_secret_after_its_option_is_masked():
    trace = trace_of("git login --password correct-horse")
    assert "correct-horse" not in repr(trace.redactor().clean(trace).events)
    with pytest.raises(AssertionError, match=r"--password \*+"):
        trace.expect(checks.program_not_called("git"))
