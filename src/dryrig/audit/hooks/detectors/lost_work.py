"""Work that a hook starts and that comes to nothing, while another file that it writes makes it look healthy."""

from __future__ import annotations

import contextlib
import posixpath
import re
from collections.abc import Iterator
from itertools import pairwise

from dryrig.audit.hooks.record import HookRecord
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.errors import InvalidInput, SetupError
from dryrig.explore.observation import Exited, FileUsed, Line, ProgramUsed, Raised, VariableRead
from dryrig.explore.run import Run
from dryrig.explore.state import file_address
from dryrig.rules import hooks

_OWN_PROCESS = re.compile(r"\$\$|\bgetpid\(|\bprocess\.pid\b")
_MAX_RUNS = 8


def detect_lost_work(record: HookRecord) -> Iterator[Diagnostic]:
    """Yield the findings. Only a write that seems to have failed takes a further run."""
    runs = [run for run in record.runs if not run.scenario.state and not run.effect.crash and not run.abandoned]
    yield from _empty_arguments(record)
    for detect in (_failed_write, _emptied_file, _state_of_one_process, _exit_before_the_end):
        if finding := next(filter(None, (detect(record, run) for run in runs[:_MAX_RUNS])), None):
            yield finding


def _failed_write(record: HookRecord, run: Run) -> Diagnostic | None:
    """Return a finding for a file that the hook writes only if someone has made its folder."""
    steps = [step for step in run.observation.of(FileUsed) if step.use == "write"]
    makes_folder = any(step.kind == "folder" for step in steps)
    if makes_folder or any(step.argv[0] == "mkdir" for step in run.observation.of(ProgramUsed)):
        return None
    for step in steps:
        field, path = map(str, file_address(step.path, run) or ("", ""))
        folder, shown = posixpath.dirname(path), f"~/{path}" if field == "home" else path
        if (
            field == "temp"
            or not folder
            or step.found
            or shown in run.written
            or _may_exist(record, run, field, folder)
        ):
            continue
        with contextlib.suppress(InvalidInput, SetupError):
            if shown in record.search.probe(run.scenario.put((field, f"{folder}/.keep"), ""), "derived").written:
                message = f"the hook hides that it cannot write {shown}, since nothing creates the folder"
                finding = hooks.HOOK_HIDDEN_ERROR.report(message, record.place(step.at), fix="create the folder first")
                return record.cite(finding, run, remark="with the folder there, it writes the file")
    return None


def _may_exist(record: HookRecord, run: Run, field: str, folder: str) -> bool:
    """Return whether a folder is there on a user's machine: the CLI or another component may create it."""
    plugin, sources, config = record.runner.plugin, record.runner.sources, record.events.dialect.config_folder.name
    if folder == config or (field == "home" and folder.startswith(f"{config}/")):
        return True
    if field == "files" and not run.plugin_root and (plugin.root / folder).is_dir():
        return True
    commands = (sources.command_line(hook.command_text) for hook in plugin.hooks if hook is not record.hook)
    others = (script for command in commands for script in sources.closure([command]))
    texts = [script.text for script in others]
    texts += [component.body for component in (*plugin.commands, *plugin.skills)]
    return any(posixpath.basename(folder) in text for text in texts)


def _emptied_file(record: HookRecord, run: Run) -> Diagnostic | None:
    """Return a finding if a line opens a file for writing, then reads it, and leaves it empty."""
    for write, read in pairwise(run.observation.of(FileUsed)):
        is_same = (write.at, write.path, write.use, read.use) == (read.at, read.path, "write", "read") and write.found
        written = (text for name, text in run.written.items() if write.path.endswith(f"/{name.removeprefix('~/')}"))
        if is_same and next(written, None) == "":
            message = f"the hook empties {posixpath.basename(write.path)}: it opens it for writing before it reads it"
            fix = "write to another file, and move that into place"
            return record.cite(hooks.HOOK_GARBLED_TEXT.report(message, record.place(write.at), fix=fix), run)
    return None


def _empty_arguments(record: HookRecord) -> Iterator[Diagnostic]:
    """Yield a finding if a program gets an unset variable, whose name the script has set in another case."""
    for run in record.runs:
        calls = {step.at: step.argv[0] for step in run.observation.of(ProgramUsed) if "" in step.argv}
        for read in run.observation.of(VariableRead):
            if read.found or read.at not in calls or f'"${read.name}"' not in record.runner.code_at(read.at):
                continue
            text = next((script.text for script in record.runner.scripts if script.path == read.at.file), "")
            names = re.findall(rf"(?i)\b({re.escape(read.name)})=", text)
            if names and read.name not in names:
                message = f"{calls[read.at]} gets an empty argument: ${read.name} is not set, but ${names[0]} is"
                finding = hooks.HOOK_UNKNOWN_VARIABLE.report(message, record.place(read.at), name=read.name)
                yield record.cite(finding.replace(severity="warning", fix=f"write ${names[0]}"), run)
                return


def _state_of_one_process(record: HookRecord, run: Run) -> Diagnostic | None:
    """Return a finding if the hook looks for what it left last time, in a file that is named after its process."""
    sought = {step.path for step in run.observation.of(FileUsed) if step.use != "write" and not step.found}
    for step in run.observation.of(FileUsed):
        name = re.fullmatch(r"(\D{3,})\d{1,5}\D*", posixpath.basename(step.path))
        if step.use != "write" or step.path not in sought or not name or _is_temporary(record, run, step.path):
            continue
        text = next((script.text for script in record.runner.scripts if script.path == step.at.file), "")
        if re.search(rf"{re.escape(name[1])}\W{{0,5}}[$a-z{{]", text) and (process := _OWN_PROCESS.search(text)):
            message = f"the hook keeps its state in {name[1]}PID, but each event starts a new process, which finds none"
            place = record.place(Line(step.at.file, text.count("\n", 0, process.start()) + 1))
            fix = "name the file after the event's session_id"
            return record.cite(hooks.HOOK_DEAD_BRANCH.report(message, place, severity="warning", fix=fix), run)
    return None


def _is_temporary(record: HookRecord, run: Run, path: str) -> bool:
    if path.startswith((f"{run.project}/", f"{run.home}/")):
        return not any(path.endswith(name.removeprefix("~")) for name in run.written)
    is_removed = any(step.argv[0] in ("rm", "mv") and path in step.argv for step in run.observation.of(ProgramUsed))
    return is_removed or record.source.has(r"\btrap\b|unlink|rename|os\.(?:remove|replace)")


def _exit_before_the_end(record: HookRecord, run: Run) -> Diagnostic | None:
    """Return a finding if a script's top level exits while a function is waiting to go on with its next statement."""
    exits = [step.at for step in run.observation.of(Exited) if re.match(r"\S", record.runner.code_at(step.at))]
    if not exits or not exits[0].file or run.observation.of(Raised):
        return None
    numbers = record.runner.statements(file := exits[0].file)
    text = next((script.text for script in record.runner.scripts if script.path == file), "")
    lines = text.split("\n") if "await" in text else []
    # A top level that waits gets to its exit only when it is done.
    if not lines or any(re.match(r"\S.*\bawait\b|await\b|\S.*asyncio", line) for line in lines):
        return None
    for number, following in pairwise(numbers):
        waits = re.match(r"(\s+)(?:(?:const|let|var) [^=]+= )?await\b", lines[number - 1])
        is_next = waits and re.match(rf"{waits[1]}\S", lines[following - 1])
        if (
            is_next
            and Line(file, number) in run.observation.lines
            and Line(file, following) not in record.search.reached
        ):
            waiting = record.where(Line(file, number))
            message = f"the hook exits while it is still waiting at {waiting}, so the code after that never runs"
            fix = "exit only once the promise has settled"
            finding = hooks.HOOK_DEAD_BRANCH.report(message, record.place(exits[0]), severity="warning", fix=fix)
            return record.cite(finding, run)
    return None
