"""Telling an edit of a fixture from git putting another version in its place.

Both make a file differ from what was last synced. Only an edit builds on that version, and may replace it in the table.
"""

from __future__ import annotations

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dryrig.integrations.sync.model import Fixture, same
from dryrig.integrations.sync.record import Entry
from dryrig.integrations.sync.repository import Repository, top_of

_NO_SUCH_KEY = "\0absent"


class Checkouts:
    def __init__(self, project: Path, stack: contextlib.ExitStack) -> None:
        self._project, self._stack = Path(os.path.realpath(project)), stack
        self._of_folder: dict[Path, Path | None] = {}
        self._repositories: dict[Path, Repository] = {}

    def entry(self, file: str, digest: str | None, *, is_own: bool = False) -> Entry | None:
        """What to record of a fixture on which both sides now agree. No digest means that both have deleted it.

        A deletion is remembered only where a checkout could undo it.
        """
        repository = self._repository(self._path(file))
        if not repository or not repository.head:
            return Entry(file, digest, commit="", is_own=is_own) if digest else None
        mark = repository.moves[0].mark if repository.moves else ""
        return Entry(file, digest, commit=repository.head, move=mark, is_own=is_own)

    def why_no_edit(
        self, name: str, entry: Entry, file: Path | None, *, synced: Fixture | None, now: Fixture | None
    ) -> str | None:
        """Why the fixture as it is `now` may not replace the `synced` one, which the table still holds."""
        earlier = self._path(entry.file)
        file = file or earlier
        repository = self._repository(file)
        if not repository:
            return None
        if not repository.head:
            return "the commit of the last sync cannot be read" if entry.commit else None
        return _Change(repository, name, file, earlier, synced, now, entry).why_no_edit()

    def _path(self, file: str) -> Path:
        return Path(os.path.normpath(self._project / file))

    def _repository(self, file: Path) -> Repository | None:
        if file.parent not in self._of_folder:
            self._of_folder[file.parent] = top_of(file.parent)
        top = self._of_folder[file.parent]
        if top and top not in self._repositories:
            self._repositories[top] = Repository(top, self._stack)
        return self._repositories[top] if top else None


@dataclass(frozen=True)
class _Change:
    repository: Repository
    name: str
    file: Path
    earlier_file: Path
    synced: Fixture | None
    now: Fixture | None
    entry: Entry

    def why_no_edit(self) -> str | None:
        then = self._commit_of_the_sync()
        fork = self.repository.common_ancestor(then)
        later = self.repository.commits_after(fork)
        line = [fork, *(commit for commit in self._commits("HEAD") if commit in later)]
        if not any(same(self._at(commit), self.synced) for commit in line):
            if not self._was_edited_here(then, later) and not _agrees(self.now, self.synced, self._at(fork)):
                return "the checked-out commit does not build on what was last synced"
            if self._was_discarded(then):
                return "what was last synced is in no commit, and the file has lost it, as after a stash or a reset"
        committed = self._at(self.repository.head)
        if not same(self.now, committed):
            others = (commit for commit in self._commits("--all") if not same(self._at(commit), committed))
            if commit := next(filter(self._is_back_at, others), None):
                return f"the file undoes what was last synced, as a checkout from commit {commit[:12]} would"
        return None

    def _commit_of_the_sync(self) -> str:
        """A record that names none is taken to be of the newest commit with the synced version."""
        if self.entry.commit is not None:
            return self.entry.commit
        commits = (*self._commits("HEAD"), *self._commits("--all"))
        return next((commit for commit in commits if same(self._at(commit), self.synced)), self.repository.head)

    def _was_edited_here(self, then: str, later: set[str]) -> bool:
        """Whether HEAD has the commit that the synced version went into, perhaps edited, or nothing went into any."""
        base = self._at(then)
        previous, edits = then, set[str]()
        for commit, is_own, _ in self.repository.moves_since(then, self.entry.move):
            follows = previous in edits if edits else same(self._at(previous), base)
            if is_own and follows and not same(self._at(commit), base):
                edits.add(commit)
            previous = commit
        return not edits.isdisjoint(later) if edits else same(self._at(self.repository.head), base)

    def _was_discarded(self, then: str) -> bool:
        if same(self._at(then), self.synced):
            return False
        is_stashed = self.synced and any(same(self._at(stash), self.synced) for stash in self.repository.stashes)
        return bool(is_stashed and not _agrees(self.now, self.synced, self._at(then))) or self._is_back_at(then)

    def _is_back_at(self, commit: str) -> bool:
        """Whether the file undoes all that was synced beyond this commit's version, and git may have done that."""
        version = self._at(commit)
        if same(version, self.synced):
            return False
        if self.now is None:
            # Every fixture is missing from some commit, so the rest of its file must be that commit's too.
            is_whole = self.repository.fixtures(":0", self.file) == self.repository.fixtures(commit, self.file)
            return version is None and is_whole and self.repository.may_have_written(self.file)
        if self.entry.is_own:
            # Taking back one's own edit by hand is an edit too.
            return same(self.now, version) and self.repository.may_have_written(self.file)
        return _agrees(self.now, version, self.synced)

    def _commits(self, revisions: str) -> list[str]:
        files = dict.fromkeys((self.file, self.earlier_file))
        return [commit for file in files for commit in self.repository.commits_changing(file, revisions)]

    def _at(self, commit: str) -> Fixture | None:
        fixtures = self.repository.fixtures
        return fixtures(commit, self.file).get(self.name) or fixtures(commit, self.earlier_file).get(self.name)


def _agrees(value: Any, one: Any, other: Any) -> bool:
    """Whether `value` is as `one` in every key in which `one` and `other` differ."""
    if same(one, other):
        return True
    if not all(isinstance(version, dict) for version in (value, one, other)):
        return same(value, one)
    keys = one.keys() | other.keys()
    return all(_agrees(*(version.get(key, _NO_SUCH_KEY) for version in (value, one, other))) for key in keys)
