"""Finds code that goes around a fake program. Such a call leaves no record, so only the code can reveal it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence, Set
from pathlib import Path

from dryrig.agents.world.own_folder import with_scripts
from dryrig.core.events import HookFiring, ProgramCall, ToolCall
from dryrig.core.text import quote
from dryrig.core.trace import Trace
from dryrig.sandbox import bubblewrap

# These look among a project's packages before they look on PATH.
_LAUNCHER = r"\b(npx|bunx|uvx|yarn|pnpm|(npm|pnpm|yarn|bundle) +(exec|dlx)|(uv|pipx|poetry) +run|python[\d.]* +-m)"
_END = r"(?![\w./-])"


class Detours:
    """The code of one run.

    Args:
        trace: The run, with its calls of fakes.
        folders: The real host folders of its project and plugins.
        reads: The other host paths that the sandbox showed to it.
        given: The files that the test wrote into the project. One that replaces a program is the test's own fake.
        covered: The programs whose paths in the system lead to the fake.
    """

    def __init__(
        self, trace: Trace, folders: Sequence[Path], reads: Sequence[str], given: Set[str], covered: Set[str]
    ) -> None:
        self._trace, self._folders, self._given, self._covered = trace, folders, given, covered
        calls = (call for call in trace.of_type(ToolCall) if call.name == "Bash" and call.ran)
        commands = {str(call.final_input.get("command", "")): True for call in calls}
        commands |= {firing.command: False for firing in trace.of_type(HookFiring) if firing.kind == "command"}
        visible: list[str | Path] = [*folders, *reads] if trace.confined else ["/"]
        # Each text, and whether bash runs it.
        self._texts: dict[str, bool] = {}
        for command, is_bash in commands.items():
            for text in (text for folder in folders for text in with_scripts(command, folder, visible)):
                # A command may only read or edit a file that it names.
                if text != command and is_bash and not text.startswith("#!"):
                    continue
                uses_bash = re.match(r"(#!.*)?\bbash\b", text) or re.match(r"bash\b", command)
                self._texts[re.sub(r"(?m)^\s*#.*", "", text)] = bool(uses_bash or (is_bash and text == command))

    def around(self, name: str) -> Iterator[str]:
        """Yield each way in which the run may have started the real program, or looked for it in vain."""
        program = re.escape(name) + _END
        # Code that reached the fake has at most a fallback to the rest.
        was_reached = any(call.name == name for call in self._trace.of_type(ProgramCall))
        for text, is_bash in self._texts.items():
            for path in re.findall(rf"(?<![\w./-])(?:[\w./-]*/)?\.?bin/{program}", text) if name in text else ():
                yield from self._by_path(path, name)
            if was_reached or not re.search(rf"(?<![\w.-]){program}", text):
                continue
            if found := re.search(rf"{_LAUNCHER}( +-\S+)* +{program}", text):
                yield f"{quote(found[0])} does not call the fake; fake {found[0].split()[0]}, and check its calls"
            if name not in self._covered and (change := _hiding_change(text, name, is_bash=is_bash)):
                yield f"{quote(change)} hides the fake; keep $PATH first, or use the sandbox if {name} is in /usr/bin"

    def _by_path(self, path: str, name: str) -> Iterator[str]:
        is_shown = not self._trace.confined or (name not in self._covered and bubblewrap.shows(path))
        if os.path.isabs(path) and is_shown and os.path.isfile(path):
            yield f"{path} is not the fake; call it through PATH, or use the sandbox if it is in /usr/bin"
        # What comes before the slash is a variable.
        relative = os.path.normpath(path.lstrip("/"))
        files = (folder / relative for folder in self._folders)
        if relative not in self._given and any(os.path.isfile(file) or os.path.islink(file.parent) for file in files):
            yield f"{relative} is not the fake; replace it, in `files`, by a script that runs {name}"


def _hiding_change(text: str, name: str, *, is_bash: bool) -> str | None:
    """Return the shell code that takes the fakes off PATH, or puts the real program before them."""
    if found := re.search(r"\benv +-i?\s(?!.*\$\{?PATH)", text):
        return found[0].strip()
    # Bash puts the fakes back before each command.
    for found in () if is_bash else re.finditer(r"(?<![\w$])PATH=([^\s;&|]+)", text):
        before, *after = re.split(r"\$\{?PATH\b", re.sub("[\"']", "", found[1]))
        if not after or any(os.path.isfile(f"{folder}/{name}") for folder in before.split(":")):
            return found[0]
    return None
