"""Instructions: one session shows which files reach the model at its start, and which after a file is read."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice

from dryrig.agents.components import GREETING
from dryrig.agents.declarations import Arguments, InstructionTrial, Project
from dryrig.agents.loader.fields import did_you_mean
from dryrig.agents.loader.folder import place_in
from dryrig.agents.package_scripts import unknown_script
from dryrig.audit.components.declared.group import NOT_RUN, Group
from dryrig.audit.observations import AuditPart
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.errors import RunError
from dryrig.core.typos import nearest
from dryrig.rules import declarations
from dryrig.sandbox.policy import SandboxMode

_MAX_COMMANDS = 500
_FENCE = re.compile(
    r"^[ \t]*+```(?:bash|sh|shell|zsh|console)?[ \t]*+\n(.*?)^[ \t]*+```|^[ \t]*+```.*?^[ \t]*+```", re.M | re.S
)
_COMMAND = re.compile(r"(?:^[ \t$]*+|(?<=`)|(?<=&& ))(?:npm|pnpm|yarn|bun|make) [^`\n]*+", re.MULTILINE)
# A line with one of these words may say that a command does not exist, or give it as an example.
_NOT_AN_ORDER = re.compile(
    r"(?i)\b(?:no|not|never|\w+n't|instead|e\.g|examples?|such as|if|or|removed|future|planned)\b"
)


class Instructions(Group):
    kind = "instructions"

    @functools.cached_property
    def _trials(self) -> list[InstructionTrial]:
        return self.support.instructions(self.project)

    def _read(self) -> AuditPart:
        parts = (self._result(one.name, one.place, NOT_RUN, [one.fault, *self._remarks(one)]) for one in self._trials)
        return AuditPart.join(parts)

    def _run(self, sandbox: SandboxMode) -> AuditPart:
        from dryrig.agents.api import run_agent

        project, trials = self.project, self._trials
        arguments = self.support.quiet_run(self.plugin, []) | self._workspace(
            "plugin", filter(None, (t.path for t in trials))
        )
        to_read, reading = reading_run(project, [one.after_reading for one in trials], has_files="plugin" in arguments)
        arguments |= reading | {"files": reading["files"] | arguments["files"]}
        trace = run_agent(GREETING, **arguments, cli=self.plugin.cli, sandbox=sandbox, strict=False)
        requests = [request for request in trace.model_requests if request.kind == "main"]
        if not requests:
            raise RunError(f"{project.title} sent no request")
        at_start, at_end = (self.support.carried_by(project, trace, requests[index]) for index in (0, -1))
        was_read = {name for name, call in zip(to_read, trace.tool_calls, strict=False) if call.status == "ok"}
        parts = (self._judge(one, at_start(one), at_end(one), one.after_reading in was_read) for one in trials)
        return AuditPart.join(parts)

    def _judge(self, trial: InstructionTrial, at_start: bool, at_end: bool, was_read: bool) -> AuditPart:
        result, remarks = functools.partial(self._result, trial.name, trial.place), self._remarks(trial)
        if at_start and not trial.after_reading:
            return result("reaches the model at the start", remarks, worked=True)
        if at_start:
            evidence = "the first request has it, before any file is read"
            fault = trial.fault or declarations.INSTRUCTIONS_UNSCOPED.report(
                "this is sent in every session", trial.place
            )
            return result(evidence, [fault.replace(evidence=evidence), *remarks], exercised=True)
        if at_end and trial.after_reading:
            return result(f"reaches the model once {trial.after_reading} is read, and not before", remarks, worked=True)
        if trial.after_reading and not was_read:
            return result(f"the model could not read {trial.after_reading}, which loads it", [trial.fault, *remarks])
        evidence = "no request has it" + (trial.after_reading and f", even after {trial.after_reading} is read")
        fault = trial.fault or declarations.INSTRUCTIONS_LOST.report(
            f"{trial.name} does not reach the model", trial.place
        )
        fault = fault.replace(evidence=evidence, severity="error" if trial.is_certain else fault.severity)
        return result(evidence, [fault, *remarks], exercised=True)

    def _remarks(self, trial: InstructionTrial) -> list[Diagnostic]:
        return [*trial.remarks, *self._unknown_scripts(trial)]

    def _unknown_scripts(self, trial: InstructionTrial) -> Iterator[Diagnostic]:
        """Yield the scripts that the text gives as commands to run, in code, and that the project lacks."""
        if trial.path is None or trial.path.suffix != ".md":
            return
        text, seen = trial.text, set()
        fences = [(found.span(), found[1] is not None) for found in _FENCE.finditer(text)]
        for found in islice(_COMMAND.finditer(text), _MAX_COMMANDS):
            line_start = text.rfind("\n", 0, found.start()) + 1
            line = text[line_start:].partition("\n")[0]
            in_shell = next((is_shell for (start, end), is_shell in fences if start <= found.start() < end), None)
            is_code = in_shell if in_shell is not None else text.count("`", line_start, found.start()) % 2
            if (
                is_code
                and not _NOT_AN_ORDER.search(line)
                and (unknown := unknown_script(self.project, found[0].strip(" \t$")))
            ):
                name, kind, known = unknown
                if name not in seen:
                    seen.add(name)
                    message = f"the model is told to run {name!r}, but the project has no such {kind}"
                    # Rules and imported guides are often written for any project.
                    is_general = trial.is_import or "rules" in trial.name.split("/")
                    yield declarations.UNKNOWN_SCRIPT.report(
                        message + did_you_mean(nearest(name, known)),
                        place_in(trial.path, text, found.start()),
                        severity="note" if is_general else "warning",
                    )


def reading_run(project: Project, names: Iterable[str], *, has_files: bool) -> tuple[list[str], Arguments]:
    """Return those of the files that can be read, and the `script` that reads them, with any `files` that it lacks."""
    to_read = list(dict.fromkeys(name for name in names if _can_read(project, name)))
    to_read = [name for name in to_read if not any(other.startswith(f"{name}/") for other in to_read)]
    new = [name for name in to_read if not (has_files and os.path.isfile(project.root / name))]
    calls = [{"tool": "Read", "input": {"file_path": f"{{cwd}}/{name}", "limit": 1}} for name in to_read]
    # The text is valid JSON, in case the CLI takes such a file for its settings.
    return to_read, {
        "script": [{"tools": calls, "input_tokens": 1}] if calls else [],
        "files": dict.fromkeys(new, "{}\n"),
    }


def _can_read(project: Project, name: str) -> bool:
    """Return whether a file of this name is in the project, or can be put there."""
    path = project.root / name
    if (
        not name
        or not name.isprintable()
        or ".." in path.parts
        or len(name) > 200
        or name.startswith(("~", ".git/", "{cwd}"))
    ):
        return False
    nearest_folder = next(parent for parent in path.parents if os.path.lexists(parent))
    return project.contains(path) and os.path.isdir(nearest_folder) and not os.path.isdir(path)
