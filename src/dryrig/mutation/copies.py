"""The copies of the user's folders in which mutants are made, and the cases as they run there."""

from __future__ import annotations

import contextlib
import contextvars
import os
import queue
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from dryrig.agents.command_lines import started_script
from dryrig.agents.dependencies.api import copy_root, originals
from dryrig.agents.hooks.spec import hook_spec
from dryrig.agents.registry import is_sandboxed
from dryrig.agents.world.world import WORLD_ARGUMENTS
from dryrig.cases.case import Case, ScriptedCase, without_models
from dryrig.cases.parser import parse_case
from dryrig.cases.target_sections import PATH_ARGUMENTS, expand_here, resolve_source, with_absolute_script
from dryrig.checks.framework.base import map_leaves
from dryrig.core.trace import Trace
from dryrig.files.documents import Document
from dryrig.files.storage import writing
from dryrig.mutation.mutant import Mutant
from dryrig.mutation.subjects import Subject, folder_around, loose_scripts
from dryrig.sandbox import trees
from dryrig.sandbox.source_copies import copy_with_path, top_of
from dryrig.sandbox.supervisor import lasting_folder, unlink_tree
from dryrig.sandbox.workspace import also_readable


class Copy:
    """A copy of the folders `tops`, each with its whole path below `parent`."""

    def __init__(self, parent: Path, tops: Sequence[Path]) -> None:
        self.parent, self._tops = parent, tops

    def of(self, path: Path) -> Path:
        """Return the copy of a path, or the path itself if it is not copied."""
        real = path.resolve()
        return Path(f"{self.parent}{real}") if any(map(real.is_relative_to, self._tops)) else path

    def original(self, text: str) -> str:
        """Return a text with the user's own paths in place of the copy's."""
        return text.replace(str(self.parent), "")

    @contextlib.contextmanager
    def mutated(self, mutant: Mutant) -> Iterator[None]:
        """Make a mutant for the time of the block."""
        path = self.of(mutant.path)
        content, mode = path.read_bytes(), path.stat().st_mode & 0o777

        def write(data: bytes) -> None:
            # This replaces the file, which the other copies share.
            with writing(path):
                trees.write_below(str(path.parent), path.name, data, mode)

        write((mutant.content() or "").encode(errors="surrogateescape"))
        try:
            yield
        finally:
            write(content)

    def case(self, case: Case, timeout: float | None = None) -> ScriptedCase:
        """Return a case that runs sandboxed on this copy, for at most `timeout` seconds."""
        readable = tuple(str(self.of(folder_around(script, case))) for script in loose_scripts(case))
        folder = self.of(case.folder)
        section = self._section(case, folder) | {"sandbox": "strict"}
        if timeout:
            section["timeout"] = min(timeout, section.get("timeout") or timeout)
        data = case.written | {case.kind: section}
        document = Document(str(folder / os.path.basename(case.document.file)), data, dict)
        moved = without_models(parse_case(data, case.cli, folder, document, ())).as_scripted()

        def run() -> Trace:
            copy_root.set(self.parent)
            also_readable.set(readable)
            return moved.run()

        return replace(moved, run=lambda: contextvars.copy_context().run(run))

    def _section(self, case: Case, folder: Path) -> dict[str, Any]:
        def moved(value: Any) -> Any:
            if isinstance(value, Path):
                return str(self.of(value))
            for top in self._tops if isinstance(value, str) else ():
                value = value.replace(f"{top}/", f"{self.parent}{top}/")
            return value

        section = dict(case.section)
        if "command" in section and "cwd" not in section and _runs_in_its_folder(case):
            section["cwd"] = "."
        for name in section.keys() & PATH_ARGUMENTS:
            if name != "transcript" or isinstance(section[name], str):
                section[name] = resolve_source(section[name], case.folder)
        # Only a command line names the code under test. Elsewhere, a path is data.
        named = section.keys() & {*PATH_ARGUMENTS, "command", "settings"}
        section |= {name: map_leaves(moved, section[name]) for name in named}
        if "command" in section and "cwd" in section:
            # The sandbox runs a command in a copy of `cwd`, from which a path cannot lead out.
            script = started_script(section["command"]) or ""
            if script.startswith("../"):
                section["command"] = with_absolute_script(section["command"], script, Path(section["cwd"]))
        return section


def _runs_in_its_folder(case: Case) -> bool:
    """Return whether a case's command, if it ran as it is written, would have the files of the case's folder."""
    section = expand_here(case.section, case.folder)
    if is_sandboxed(
        section.get("sandbox", "auto"), foreign=section.get("trusted") is False, egress=section.get("egress")
    ):
        return False
    world = hook_spec("true", "Stop", **{name: section[name] for name in WORLD_ARGUMENTS if name in section}).world
    return not world.needs_a_copy or world.needs_folder(section["command"], case.folder)


class Copies:
    """`unchanged` is a copy that stays as it is. Each thread borrows another to make its mutants in."""

    def __init__(self, subjects: Sequence[Subject], folder: str) -> None:
        self._folder, self._roots = folder, [subject.root for subject in subjects]
        tops = {top_of(root) for root in self._roots}
        self._tops = sorted(top for top in tops if tops.isdisjoint(top.parents))
        self._free: queue.SimpleQueue[Copy] = queue.SimpleQueue()
        self.unchanged = self._new()
        sources = [subject.root for subject in subjects if subject.is_whole]
        sources += [file.parent for subject in subjects for file in (*subject.started, *subject.skills)]
        for top in self._tops:
            with writing(self.unchanged.parent):
                copy_with_path(top, sources, str(self.unchanged.parent))

    @classmethod
    @contextlib.contextmanager
    def made_for(cls, subjects: Sequence[Subject]) -> Iterator[Copies]:
        folder = lasting_folder()
        try:
            yield cls(subjects, folder)
        finally:
            unlink_tree(folder, None)
            for copy in [copy for copy in originals if copy.is_relative_to(folder)]:
                del originals[copy]

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[Copy]:
        try:
            copy = self._free.get_nowait()
        except queue.Empty:
            copy = self._new()
            with writing(copy.parent):
                shutil.copytree(self.unchanged.parent, copy.parent, True, copy_function=os.link, dirs_exist_ok=True)
        yield copy
        # After an error, a copy may still hold its mutant.
        self._free.put(copy)

    def _new(self) -> Copy:
        copy = Copy(Path(tempfile.mkdtemp(dir=self._folder)), self._tops)
        originals.update({copy.of(root): [root] for root in self._roots})
        return copy
