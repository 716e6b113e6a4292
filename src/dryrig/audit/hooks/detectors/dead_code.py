"""Code that no input can reach or that has no result, as the values and steps of instrumented runs show."""

from __future__ import annotations

import dataclasses
import functools
import json
import os
import re
from collections.abc import Iterator

from dryrig.audit.hooks.purposes import Purpose
from dryrig.audit.hooks.record import HookRecord
from dryrig.core.diagnostics import Diagnostic, Severity
from dryrig.core.text import quote
from dryrig.explore.examples import glob_example, regex_examples
from dryrig.explore.moves import feature
from dryrig.explore.observation import (
    Compared,
    Exited,
    FileUsed,
    InputRead,
    Line,
    Printed,
    ProgramUsed,
    Step,
    VariableRead,
)
from dryrig.explore.run import Run
from dryrig.explore.runner import Runner
from dryrig.explore.solver import examples_of, has_matched, holds
from dryrig.rules import components, hooks

_MAX_TESTS_TRIED = 3
# The end of a command line, if it redirects or replaces the result of what comes before.
_DISCARDING_TAIL = re.compile(
    r"""(?:\s+(?:[12&]?>\s*\S+|2>&1|\|\|\s*(?:true|:|exit 0|echo [^|;&]*)|\|\s*(?:tee|cat|head|tail)\b[^|;&]*|&)"""
    r"|\s*;\s*(?:exit 0|true))+\s*\Z"
)
# Syntax that hardly any command or path holds as it stands. A bar beside a space or a shell's name is a pipe.
_EXTENDED_SYNTAX = re.compile(r"(?!.*(?:\| | \|)).*?(?:[\w)]\|(?!(?:ba|z)?sh\b|sudo\b)[\w\\(]|(?:[\] ]|\\s)\+(?!\+))")
_REGEX_SYNTAX = re.compile(r"\w\.[*+]|\[\[:|\w\\s[*+]|^\^\w")


def detect_dead_code(record: HookRecord) -> Iterator[Diagnostic]:
    """Yield the findings. Some take a further run."""
    yield from _dead_tests(record)
    yield from _lost_status(record)
    yield from _discarded_answer(record)
    yield from _missing_own_files(record)
    yield from _uncalled_code(record)


def _dead_tests(record: HookRecord) -> Iterator[Diagnostic]:
    """Yield the tests of the event's text that the very input which they are written for does not pass."""
    suspects: dict[tuple[Line, str], tuple[Run, Compared, str, str, str]] = {}
    for run in record.runs:
        for test in run.observation.of(Compared) if run.text and not run.scenario.state else ():
            if not has_matched(test) and (flaw := _flaw(record, run, test)):
                suspects.setdefault((test.at, flaw[1]), (run, test, *flaw))
    for run, test, example, cause, fix in list(suspects.values())[:_MAX_TESTS_TRIED]:
        event = record.events.with_text(run.event, example)
        meant = record.search.probe(run.scenario.replace(event=event), "derived") if event else None
        if meant and meant.outcome == run.outcome and not meant.acted:
            # With its flaw the pattern may still match some odd text, which is no sign of health.
            works = any(other.acted and test.at not in _passed(other) for other in record.runs)
            severity: Severity = "error" if record.events.is_guard and not works else "warning"
            message = f"{cause}, so {quote(example, 60)} does not pass the test for {quote(test.pattern, 60)}"
            finding = hooks.HOOK_DEAD_BRANCH.report(message, record.place(test.at), severity=severity, fix=fix)
            yield record.cite(finding, meant, goal="block" if record.events.can_stop else "tell")


def _passed(run: Run) -> set[Line]:
    return {test.at for test in run.observation.of(Compared) if has_matched(test)}


def _flaw(record: HookRecord, run: Run, test: Compared) -> tuple[str, str, str] | None:
    """Return an input that a test is evidently meant for, why it cannot pass, and the fix."""
    subject, text, pattern = test.subject.strip(), run.text, test.pattern
    if test.operator in ("less", "greater", "truthy") or not pattern or text.lower() not in subject.lower():
        return None
    if subject.startswith('"') and subject.endswith(f"{json.dumps(text)[1:]}") and '"' not in pattern:
        example = next((item for item in examples_of(test) if not holds(test, f'"{item}"')), None)
        if example and "jq" in record.source.text:
            return example, "without -r, jq prints a string in quotes", "write jq -r"
    if "\b" in pattern:
        example = next(iter(regex_examples(pattern.replace("\b", r"\b"))), "")
        return example, r"in a plain string, \b is a backspace and not a word boundary", 'write it as r"..."'
    if flaw := _mistyped_literal(record, test):
        return flaw
    if flaw := _literal_syntax(record, run, test):
        return flaw
    example = next(iter(examples_of(test)), "") if re.search("[A-Z]", pattern) else ""
    if example and not holds(test, example.lower()) and _is_lowered(record, test):
        return example, "the hook tests its input in lower case, but not its patterns", "write them in lower case"
    return None


def _mistyped_literal(record: HookRecord, test: Compared) -> tuple[str, str, str] | None:
    """Compare the pattern that a test got with what its author wrote, wherever in the script that is."""
    script = next((script for script in record.runner.scripts if script.path == test.at.file), None)
    if not script or script.language.name == "shell" or test.pattern in script.text:
        return None
    if test.operator != "regex":
        # A sentence is split on purpose, at a space.
        pairs = (pair for pair in _adjacent_strings(script.text) if " " not in (pair[0][-1], pair[1][0]))
        first = next((one for one, two in pairs if one + two == test.pattern), "")
        return (first, "a missing comma joins two strings of a list", "add the comma") if first else None
    has_no_class = script.language.name == "javascript" and not re.search(r"\\[sdw]", test.pattern)
    for written in _strings_with_classes(script.text) if has_no_class else ():
        if test.pattern.removeprefix("(?i)").replace("\\", "") == written.replace("\\", ""):
            cause = "a string drops the backslashes of its pattern before RegExp sees them"
            return next(iter(regex_examples(written)), ""), cause, "write the pattern between slashes"
    return None


@functools.lru_cache(maxsize=16)
def _adjacent_strings(code: str) -> list[tuple[str, str]]:
    """Return each string that is a line of a list, has no comma after it, and is followed by another."""
    return re.findall(r"""[,\[{](?:[ \t]*#.*)?\n\s*["']([^"'\n]+)["'](?:[ \t]*#.*)?\n\s*["']([^"'\n]+)["']""", code)


@functools.lru_cache(maxsize=16)
def _strings_with_classes(code: str) -> list[str]:
    strings = re.findall(r"""(?<=["'`])[^"'`\n]{2,200}(?=["'`])""", code)
    return [text for text in strings if re.search(r"(?<!\\)\\[sdw]", text)]


def _literal_syntax(record: HookRecord, run: Run, test: Compared) -> tuple[str, str, str] | None:
    """Return the flaw of a pattern that is written in a richer syntax than it is read in."""
    if test.operator == "equals" and re.fullmatch(r"[\w./-]*\*[\w./*-]*", test.pattern) and len(test.pattern) > 2:
        return glob_example(test.pattern), "in a test for equality, * matches only a star", "compare with a glob"
    written, cause, fix = test.pattern, "the pattern is taken as plain text", "test it as a regular expression"
    greps = [step.argv for step in run.observation.of(ProgramUsed) if step.at == test.at and step.argv[0] == "grep"]
    if len(greps) == 1 and not any(re.match(r"-\w*[EPFf]|--(?:ext|perl|fixed)", word) for word in greps[0]):
        written = next((word for word in greps[0][1:] if not word.startswith("-")), "")
        cause, fix = "without -E, grep reads | and + as plain characters", "write grep -E"
        is_flawed = "\\|" not in written and _EXTENDED_SYNTAX.match(written)
    elif len(greps) == 1 and not any(re.match(r"-\w*[PFf]|--(?:perl|fixed)", word) for word in greps[0]):
        written = next((word for word in greps[0][1:] if not word.startswith("-")), "")
        cause, fix = r"GNU grep -E has no \d and no (?...)", "write [0-9] and plain groups, or use grep -P"
        is_flawed = re.search(r"(?<!\\)(?:\\d|\(\?[:!=<i])", written)
    elif test.operator == "regex":
        quoted = re.search(r"""=~ +(["'])([^"'$]+)\1 +\]\]""", record.runner.code_at(test.at))
        written = quoted[2] if quoted else ""
        if re.search(r'=~ +"\$\{?\w+\}?" +\]\]', record.runner.code_at(test.at)):
            written = re.sub(r"\\(.)", r"\1", test.pattern)  # The instrument has escaped the variable's value.
        is_flawed = _EXTENDED_SYNTAX.match(written) or _REGEX_SYNTAX.search(written)
    else:
        is_flawed = test.operator == "contains" and not greps and _REGEX_SYNTAX.search(written)
    examples = regex_examples(written.replace("[[:space:]]", r"\s")) if is_flawed else []
    return next(((example, cause, fix) for example in examples if not holds(test, example)), None)


def _is_lowered(record: HookRecord, test: Compared) -> bool:
    """Return whether the subject of a test was seen to be the lower case of a text that has capitals."""
    with_capitals = [run for run in record.runs if run.text != run.text.lower() and run.observation.steps]
    if not with_capitals and (event := record.events.with_text(record.runs[0].event, "Some Words")):
        with_capitals = [record.search.run(record.runs[0].scenario.replace(event=event), "derived")]
    subjects = [
        (run.text, other.subject)
        for run in with_capitals
        for other in run.observation.of(Compared)
        if (other.at, other.pattern) == (test.at, test.pattern)
    ]
    return bool(subjects) and all(text.lower() in subject and text not in subject for text, subject in subjects)


def _lost_status(record: HookRecord) -> Iterator[Diagnostic]:
    """Yield a finding if the code asks for the status that blocks, and the hook ends with another."""
    if not record.events.can_object or any(run.exit_code == 2 for run in record.runs):
        return
    for run in record.runs:
        asked = [step.at for step in run.observation.of(Exited) if step.status == 2 and step.at.file]
        if asked and run.exit_code == 0 and not run.acted and not run.scenario.fake_programs:
            if finding := _without_tail(record, run):
                yield finding
                return
            message = (
                f"the hook tries to block but does not: its status 2 at {record.where(asked[0])} is caught, dropped "
                "or replaced, and it exits with 0"
            )
            fix = "pass the status on: past a pipeline, a substitution, a function, a bare `except` or a later exit"
            severity: Severity = "warning" if record.blocked or run.scenario.state else "error"
            finding = hooks.HOOK_BLOCK_IGNORED.report(message, record.place(asked[0]), severity=severity, fix=fix)
            yield record.cite(finding, run, goal="block")
            return


def _discarded_answer(record: HookRecord) -> Iterator[Diagnostic]:
    """Yield a finding if the command line drops an answer, or the failure of a check that is all the hook does."""
    events = record.events
    if record.acted or record.hook.is_async or not (events.can_object or events.reaches_model):
        return
    for run in record.runs:
        printed = (step.text.lstrip() for step in run.observation.of(Printed) if step.stream == "stdout")
        if not run.stdout and any(text.startswith("{") or events.is_briefing for text in printed):
            yield from filter(None, [_without_tail(record, run)])
            return
    tail = _DISCARDING_TAIL.search(record.hook.command)
    shown = [run for run in record.runs if run.stdout and not run.side_effects and run.exit_code == 0]
    if tail and re.search(r"(?<!\|)\|(?!\|)", tail[0]) and shown and not any(run.written for run in record.runs):
        bare = _run_command(record, record.hook.command[: tail.start()], shown[-1])
        if bare.exit_code and bare.started:
            message = (
                f"the hook's check fails, but {quote(tail[0].strip(), 60)} makes the status 0, so it blocks nothing "
                "and its output reaches no model"
            )
            fix = "print the output on stderr, and exit with status 2 when the check fails"
            finding = hooks.HOOK_ANSWER_DISCARDED.report(message, record.declaration, severity="warning", fix=fix)
            yield record.cite(finding, shown[-1], remark=f"without that end it exits with {bare.exit_code}")


def _without_tail(record: HookRecord, run: Run) -> Diagnostic | None:
    tail = _DISCARDING_TAIL.search(record.hook.command) if record.hook.args is None else None
    if not tail or not (bare := _run_command(record, record.hook.command[: tail.start()], run)).acted:
        return None
    # A log is often discarded on purpose.
    is_answer = bare.effect.stops or bare.stdout.startswith("{")
    severity: Severity = "error" if bare.blocked and record.events.is_guard else "warning" if is_answer else "note"
    harm = "lets the action through" if bare.blocked else "has no effect"
    message = f"{quote(tail[0].strip(), 60)} in the command line keeps the script's result from the CLI, so it {harm}"
    finding = hooks.HOOK_ANSWER_DISCARDED.report(message, record.declaration, severity=severity)
    finding = finding.replace(data={"text": bare.effect.model_text}).fixed_by(tail[0], "")
    remark = f"without that end it {'blocks' if bare.blocked else 'acts'}"
    return record.cite(finding, run, goal="block" if bare.blocked else "tell", remark=remark)


def _run_command(record: HookRecord, command: str, like: Run) -> Run:
    old = record.runner
    runner = Runner(old.plugin, dataclasses.replace(old.hook, command=command), old.sources, sandboxed=old.sandboxed)
    return runner.run(like.scenario, like.kind)


def _missing_own_files(record: HookRecord) -> Iterator[Diagnostic]:
    """Yield the files that a plugin's hook looks for at a wrong place, and says nothing about."""
    run = record.runs[0]
    used = [step for step in run.observation.of(FileUsed) if step.use != "write" and step.kind != "folder"]
    found = {os.path.basename(step.path) for step in used if step.found}
    if not run.plugin_root or run.effect.crash:
        return
    for step in (step for step in used if not step.found and os.path.basename(step.path) not in found):
        name, is_own = os.path.basename(step.path), step.path.startswith(f"{run.plugin_root}/")
        is_required = is_own and not any(other.path == step.path and other.use == "test" for other in used)
        if not re.fullmatch(r"\w[\w.-]*\.\w+", name) or ".local." in name or not (is_required or record.is_idle):
            continue
        root, place = record.runner.root, record.place(step.at)
        shipped = next((path for depth in range(4) for path in root.glob("*/" * depth + name)), None)
        reads = (read for read in run.observation.of(VariableRead) if not read.found and read.at == step.at)
        if shipped and step.path.count("/") <= 2 and (variable := next(reads, None)):
            message = f"the hook reads ${variable.name}, which is not set for a hook, and so never finds {name}"
            fix = f"build the path of {shipped.relative_to(root)} from the plugin's root"
            finding = hooks.HOOK_UNKNOWN_VARIABLE.report(message, place, fix=fix, name=variable.name)
            yield record.cite(finding, run)
        elif shipped and is_own:
            message = f"the hook reads its own file {os.path.relpath(step.path, run.plugin_root)}, which does not exist"
            fix = f"correct the path: the file is {shipped.relative_to(root)}"
            yield record.cite(components.MISSING_FILE.report(message, place, fix=fix, name=name), run)


def _uncalled_code(record: HookRecord) -> Iterator[Diagnostic]:
    """Yield a finding if the hook ends before its decision without having looked at anything."""
    run, purpose = record.runs[0], record.purposes.unreached
    looks = any(feature(step) or isinstance(step, InputRead | ProgramUsed) for step in _own_steps(run, purpose))
    if purpose and record.is_idle and run.is_silent and run.exit_code == 0 and not looks:
        message = (
            f"the hook ends without reading or testing anything, so no input can reach {record.where(purpose.at)}, "
            f"where it {purpose.verb}"
        )
        fix = "call the function that does the work, and exit only once it is done"
        yield record.cite(hooks.HOOK_DEAD_BRANCH.report(message, record.place(purpose.at), fix=fix), run, goal="block")


def _own_steps(run: Run, purpose: Purpose | None) -> Iterator[Step]:
    """Yield the steps of a hook's scripts, other than the test of whether one is the main module."""
    for step in run.observation.steps:
        if (step.at.file or not (purpose and purpose.at.file)) and not (
            isinstance(step, Compared) and step.pattern == "__main__"
        ):
            yield step
