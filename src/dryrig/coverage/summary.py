"""`Summary`, which sets what the cases reached against all that they could have reached."""

from __future__ import annotations

import fnmatch
import glob
import os
from collections.abc import Iterator
from pathlib import Path

from dryrig.agents.registry import DEFAULT_CLI
from dryrig.config import Config
from dryrig.core.errors import InvalidInput, Place, SetupError
from dryrig.core.secrets.redactor import Redactor
from dryrig.core.text import shorten
from dryrig.coverage.inventory import inventory_of
from dryrig.coverage.reach import Item, Reach
from dryrig.coverage.scripts import Code, code_in, code_lines, root_around
from dryrig.files import git
from dryrig.files.documents import display_path
from dryrig.runs.coverage import summed_coverage
from dryrig.runs.results import Coverage, CoveredComponent, CoveredFile, UnmeasuredFile
from dryrig.sandbox.mounts import is_within

_MAX_SOURCE_CHARACTERS = 2**18
_MAX_NOTES = 5


def configured_sources(config: Config) -> tuple[str, ...]:
    """Return the real folders of `[coverage] source`. Raises InvalidInput if a pattern matches none."""
    folders = []
    for pattern in config.settings.coverage.source:
        matched = (os.path.realpath(config.root / name) for name in sorted(glob.glob(pattern, root_dir=config.root)))
        if not (found := list(filter(os.path.isdir, matched))):
            place = Place(display_path(config.file or config.root))
            raise InvalidInput(f"coverage.source: no folder matches {pattern!r}", place)
        folders += found
    return tuple(folders)


class Summary:
    """The coverage of a whole run. Use it in the batch of the run's recorders, which have read most of the files."""

    def __init__(self, config: Config, reach: Reach, redactor: Redactor) -> None:
        self._reach, self._redactor, self._omit = reach, redactor, config.settings.coverage.omit
        self._project = os.path.realpath(config.root)
        self._repository = str(git.repository_root(self._project) or self._project)
        self._sources = configured_sources(config)
        self._items: list[Item] = []
        self._scripts: dict[str, Code] = {}
        self._notes = [redactor.text(error) for error in sorted(reach.errors)[:_MAX_NOTES]]
        for root, cli in self._roots():
            if inventory := inventory_of(root, cli):
                self._items += (item for item in inventory.items if self._counts(item.file))
                self._scripts |= inventory.scripts()
            elif os.path.isdir(root):
                # It has unknown parts, none of which ran.
                self._items.append(Item("plugin", os.path.basename(root), root))
                self._notes.append(f"{self._shown(root)} does not load")
        self._scripts |= {path: code_in(root_around(path)[0]) for path in reach.named - self._scripts.keys()}
        for chosen in reach.lines.keys() - self._scripts.keys():
            # A hook chose this script at run time, and another event may choose those beside it.
            code, folder = code_in(root_around(chosen)[0]), os.path.dirname(chosen)
            beside = (path for path in code.nearby(chosen) if os.path.dirname(path) == folder)
            self._scripts = dict.fromkeys([chosen, *beside], code) | self._scripts
        self._scripts = {path: code for path, code in self._scripts.items() if self._counts(path)}

    def coverage(self, fail_under: float | None) -> Coverage:
        reached = set(map(_identity, self._reach.items))
        distinct = {_identity(item): item for item in reversed(self._items)}
        components = (
            CoveredComponent(
                item.kind,
                self._redactor.label(item.name),
                identity in reached,
                self._shown(item.file),
                item.line or None,
            )
            for identity, item in distinct.items()
        )
        files, not_measured, reasons = [], [], set()
        for path, code in self._scripts.items():
            script, ran = code.instrumented(path), self._reach.lines.get(path, set())
            if script.statements:
                missed, statements = sorted(script.statements - ran), sorted(script.statements)
                files.append(CoveredFile(self._shown(path), tuple(missed), tuple(statements)))
            reason = self._redactor.text(script.reason or self._reach.unmeasured.get(path, ""))
            if reason and not ran:
                lines = len(script.statements) if script.copy else code_lines(script.text)
                not_measured.append(UnmeasuredFile(self._shown(path), reason, lines))
            elif reason:
                reasons.add(f"some lines may have run unmeasured: {shorten(reason, 300)}")
        return summed_coverage(
            components, files, not_measured, [*self._notes, *sorted(reasons)[:_MAX_NOTES]], fail_under
        )

    def sources(self) -> dict[str, str]:
        """Return the masked text of each measured script, unless git ignores the file or it is too long to read."""
        texts = {path: code.instrumented(path).text for path, code in self._scripts.items()}
        texts = {path: text for path, text in texts.items() if len(text) <= _MAX_SOURCE_CHARACTERS}
        redactor, private = self._redactor.knowing(list(texts.values())), set(_ignored(list(texts)))
        return {
            self._shown(path): _masked(text, redactor)
            for path, text in texts.items()
            if path not in private and self._scripts[path].instrumented(path).statements
        }

    def _roots(self) -> list[tuple[str, str]]:
        """Return the plugins and projects to count, each with a CLI."""
        loaded = sorted(self._reach.roots)
        clis = sorted({cli for _, cli in loaded}) or [DEFAULT_CLI]
        wanted = self._sources
        if not wanted:
            root, is_plugin = root_around(f"{self._project}/any")
            wanted = (root,) if is_plugin and not loaded else ()
        unloaded = [(root, cli) for root in wanted if all(root != other for other, _ in loaded) for cli in clis]
        return [*(pair for pair in loaded if not self._sources or is_within(pair[0], self._sources)), *unloaded]

    def _counts(self, path: str) -> bool:
        is_omitted = any(fnmatch.fnmatchcase(self._shown(path), os.path.normpath(glob)) for glob in self._omit)
        return not is_omitted and os.path.exists(path) and (not self._sources or is_within(path, self._sources))

    def _shown(self, path: str) -> str:
        """Return a path as reports have it: from the project's root, unless it is outside the repository."""
        shown = os.path.relpath(path, self._project) if is_within(path, (self._repository,)) else path
        return shown.encode(errors="replace").decode()


def _identity(item: Item) -> object:
    """Return what is equal for one item under several CLIs, which may give a file of Markdown different names."""
    return (item.kind, item.file) if not item.line and item.file.endswith(".md") else item


def _ignored(paths: list[str]) -> Iterator[str]:
    """Yield the files that git ignores, and all those of a repository in which it fails."""
    by_repository: dict[Path | None, list[str]] = {}
    for path in paths:
        by_repository.setdefault(git.repository_root(os.path.dirname(path)), []).append(path)
    for top, own in by_repository.items():
        try:
            yield from map(str, git.ignored(top, map(Path, own))) if top else ()
        except SetupError:
            yield from own


def _masked(text: str, redactor: Redactor) -> str:
    """Return a script's text with its secrets masked, and with all the line breaks that a mask may cover."""
    return "".join("\n" if old == "\n" else new for old, new in zip(text, redactor.text(text), strict=True))
