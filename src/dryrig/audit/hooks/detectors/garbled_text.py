"""Text that a hook delivers or saves with something else in the place of a value."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator

from dryrig.audit.hooks.record import HookRecord
from dryrig.core.diagnostics import Diagnostic
from dryrig.explore.observation import FileUsed, Line, ProgramUsed, VariableRead
from dryrig.explore.run import Run
from dryrig.rules import hooks

# How JavaScript and Python write a value that has no text.
_OBJECT = re.compile(r"\[object [A-Z]\w+\]|<(?:\w+ object|function|built-in method)\b[^<>\n]{0,100} at 0x")
_NO_VALUE = re.compile(r"\b(?:undefined|NaN)\b")
_PLACEHOLDER = re.compile(r"\$?\{(\w+)\}|\$([A-Za-z_]\w*)")
_MAX_TEXT, _MAX_PLACEHOLDERS = 20_000, 20


def detect_garbled_text(record: HookRecord) -> Iterator[Diagnostic]:
    """Yield at most one finding. It takes no run."""
    seen: set[str] = set()
    for run in record.runs:
        scenario = run.scenario
        # What a hook makes of made-up values says nothing.
        if scenario.file_names or scenario.env or scenario.fake_programs or not run.observation.steps:
            continue
        answers = {"the model gets": run.effect.model_text, "the user is shown": run.effect.user_text}
        # A file that a program has copied or checked out is no text of the hook's.
        own = {os.path.basename(step.path) for step in run.observation.of(FileUsed) if step.use == "write"}
        named = {os.path.basename(path): text for path, text in run.written.items()}
        files = {f"{name} gets": text for name, text in named.items() if name in own}
        for reader, whole in (answers | files).items():
            if (text := whole[:_MAX_TEXT]) in seen:
                continue
            seen.add(text)
            if flaw := _unwritten_value(record, run, text, is_file=reader in files):
                message, fix = f'{reader} "{flaw}" in place of a value', "await the value, or take its text from it"
                yield record.cite(hooks.HOOK_GARBLED_TEXT.report(message, fix=fix), run, *_before(text, flaw))
                return
            if reader not in files and _is_answer_as_string(text):
                message, fix = f"{reader} the hook's JSON answer as a string", "encode the answer as JSON only once"
                yield record.cite(hooks.HOOK_GARBLED_TEXT.report(message, fix=fix), run, "dumps|stringify")
                return
            if found := _unfilled_placeholder(record, run, text):
                message = f'{reader} "{found[0]}" as it stands, and the hook never uses the value that it has for it'
                fix = "use the kind of quotes, string or here-document in which variables are filled in"
                yield record.cite(hooks.HOOK_GARBLED_TEXT.report(message, record.place(found[1]), fix=fix), run)
                return


def _unwritten_value(record: HookRecord, run: Run, text: str, *, is_file: bool) -> str:
    """Return an interpreter's words for a value without text, unless the hook may have taken them from elsewhere."""
    match = _OBJECT.search(text)
    # A log may fairly have a gap, and so may a hook that lacks something here.
    if not match and not is_file and (match := _NO_VALUE.search(text)):
        asked = (step for step in run.observation.steps if isinstance(step, FileUsed | ProgramUsed | VariableRead))
        entered = {line.file for line in run.observation.lines}
        languages = {script.language.name for script in record.runner.scripts if script.path in entered}
        if "javascript" not in languages or not all(step.found for step in asked):
            return ""
    return match[0] if match and not any(match[0] in source for source in _texts_at_hand(record, run)) else ""


def _is_answer_as_string(text: str) -> bool:
    try:
        return text.startswith('"{') and isinstance(json.loads(json.loads(text)), dict)
    except (ValueError, RecursionError):
        return False


def _texts_at_hand(record: HookRecord, run: Run) -> Iterator[str]:
    yield run.scenario.key.decode()
    yield from (item.text for script in record.runner.scripts for item in script.constants)
    yield from _texts_read(record, run)


def _texts_read(record: HookRecord, run: Run) -> Iterator[str]:
    for step in run.observation.steps:
        if isinstance(step, FileUsed) and step.found and step.path != f"{run.root}/{step.at.file}":
            yield record.runner.sources.text(os.path.relpath(step.path, run.root))
        elif isinstance(step, ProgramUsed) and step.argv[0] != "node":
            yield step.stdout or ""


def _before(text: str, flaw: str) -> list[str]:
    """Return patterns for the line that built a text, from the words in front of its flaw."""
    return [re.escape(words.strip()) for words in re.findall(r"\w[\w :]{3,30}", text[: text.index(flaw)][-200:])[::-1]]


def _unfilled_placeholder(record: HookRecord, run: Run, text: str) -> tuple[str, Line] | None:
    """Return a placeholder for a variable that the run has set, and that its script has no other use for."""
    placeholders = {match[0]: match[1] or match[2] for match in _PLACEHOLDER.finditer(text)}
    entered = {line.file for line in run.observation.lines}
    for placeholder, name in list(placeholders.items())[:_MAX_PLACEHOLDERS]:
        assignment = re.compile(rf"(?m)^[ \t]*(?:(?:const|let|var|local|readonly) )?{name} ?=(?!=)")
        for script in record.runner.scripts:
            if script.path not in entered or placeholder not in script.text or assignment.search(text):
                continue
            code = script.text
            lines = [Line(script.path, code.count("\n", 0, item.start()) + 1) for item in assignment.finditer(code)]
            rest = assignment.sub("", code).replace(placeholder, "", text.count(placeholder))
            # The name may also be a word of the text itself.
            uses = len(re.findall(rf"(?<![\w.]){name}\b", rest)) - len(
                re.findall(rf"(?<![\w.]){name}\b", text.replace(placeholder, ""))
            )
            if uses <= 0 and placeholder not in rest and run.observation.lines.intersection(lines):
                if any(placeholder in source for source in _texts_read(record, run)):
                    break
                return placeholder, Line(script.path, code.count("\n", 0, code.index(placeholder)) + 1)
    return None
