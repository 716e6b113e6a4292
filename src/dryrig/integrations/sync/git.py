"""The guard that tells an edit of a fixture from git putting another version of it in place.

Both make a file differ from what was last synced, but only an edit builds on that version and may replace it in the
table. Nothing here changes a repository.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import os
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from dryrig.core.errors import InvalidInput, SetupError
from dryrig.files.validation import as_json
from dryrig.integrations.sync.editor import fixtures_in
from dryrig.integrations.sync.state import FixtureData, SyncEntry, SyncStep, same_json

_GIT = ("git", "--literal-pathspecs", "-c", "core.fsmonitor=false", "-c", "safe.directory=*")
# A git hook that starts a sync has these set, relative to its own folder.
_GIT_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX")
_MAX_COMMITS = "--max-count=2000"
_INDEX = ":0"
_MISSING_KEY = "\0absent"


class CheckoutGuard:
    """Records git's state at each sync, and uses it to reject changes that a checkout made."""

    def __init__(self, project: Path, stack: contextlib.ExitStack) -> None:
        self._project = Path(os.path.realpath(project))
        repository_at = functools.cache(lambda top: _Repository(top, stack))

        @functools.cache
        def repository_of(folder: Path) -> _Repository | None:
            # Even a damaged `.git` counts, so that it gives a conflict instead of turning the guard off.
            return next((repository_at(top) for top in (folder, *folder.parents) if (top / ".git").exists()), None)

        self._repository_of = repository_of

    def new_entry(self, file: str, digest: str | None, *, is_own: bool = False) -> SyncEntry | None:
        """Return the entry of a fixture on which both sides agree. A deletion has one if a checkout could undo it."""
        repository = self._repository_of(self._path(file).parent)
        if not repository or not repository.head:
            return SyncEntry(file, digest, commit="", is_own=is_own) if digest else None
        reflog_id = repository.reflog[0].id if repository.reflog else ""
        return SyncEntry(file, digest, commit=repository.head, move=reflog_id, is_own=is_own)

    def conflict(self, step: SyncStep, entry: SyncEntry) -> str | None:
        """Return why the step's file may not replace its row, which is as it was last synced, or None if it may."""
        synced_file = self._path(entry.file)
        file = step.file or synced_file
        if not (repository := self._repository_of(file.parent)):
            return None
        if not repository.head:
            return "the commit of the last sync cannot be read" if entry.commit else None
        return _find_checkout(repository, step, entry, file, synced_file)

    def _path(self, file: str) -> Path:
        return Path(os.path.normpath(self._project / file))


def _find_checkout(git: _Repository, step: SyncStep, entry: SyncEntry, file: Path, synced_file: Path) -> str | None:
    """Return why the change to a fixture looks like git's work, or None if it is an edit."""
    synced, current = step.content["table"], step.content["file"]

    def version(commit: str) -> FixtureData | None:
        return git.fixtures(commit, file).get(step.id) or git.fixtures(commit, synced_file).get(step.id)

    def commits(revisions: str) -> list[str]:
        return [commit for path in dict.fromkeys((file, synced_file)) for commit in git.changes(path, revisions)]

    def is_reverted_to(commit: str) -> bool:
        """Return whether the file undoes all that was synced since `commit`, in a way that git may have done."""
        if same_json(version(commit), synced):
            return False
        if current is None:
            # Every fixture is missing from some commit, so the rest of the file must match that commit too.
            file_matches = git.fixtures(_INDEX, file) == git.fixtures(commit, file)
            return version(commit) is None and file_matches and git.may_have_written(file)
        if entry.is_own:
            # Undoing your own edit by hand is also an edit.
            return same_json(current, version(commit)) and git.may_have_written(file)
        return _agrees_with(current, version(commit), synced)

    sync_commit = entry.commit
    if sync_commit is None:
        matching = (commit for commit in (*commits("HEAD"), *commits("--all")) if same_json(version(commit), synced))
        sync_commit = next(matching, git.head)
    fork = git.merge_base(sync_commit)
    after_fork = git.commits_after(fork)
    ancestors = [fork, *(commit for commit in commits("HEAD") if commit in after_fork)]
    if not any(same_json(version(commit), synced) for commit in ancestors):
        base = version(sync_commit)
        edits = _local_edits(git.reflog_since(sync_commit, entry.move), sync_commit, version)
        # Either HEAD includes the local commit that took in the synced edit, or nothing was committed yet.
        was_committed_here = not edits.isdisjoint(after_fork) if edits else same_json(version(git.head), base)
        if not was_committed_here and not _agrees_with(current, synced, version(fork)):
            return "the checked-out commit does not build on what was last synced"
        if not same_json(base, synced):
            is_stashed = synced and any(same_json(version(stash), synced) for stash in git.stashes)
            if (is_stashed and not _agrees_with(current, synced, base)) or is_reverted_to(sync_commit):
                return "what was last synced is in no commit, and the file has lost it, as after a stash or a reset"
    committed = version(git.head)
    if not same_json(current, committed):
        for commit in commits("--all"):
            if not same_json(version(commit), committed) and is_reverted_to(commit):
                return f"the file undoes what was last synced, as a checkout from commit {commit[:12]} would"
    return None


def _local_edits(moves: list[_ReflogEntry], start: str, version: Callable[[str], FixtureData | None]) -> set[str]:
    """Return the unbroken line of commits made here since `start` in which the fixture differs from that commit's."""
    edits: set[str] = set()
    previous, base = start, version(start)
    for move in moves:
        continues = previous in edits if edits else same_json(version(previous), base)
        if move.is_commit and continues and not same_json(version(move.commit), base):
            edits.add(move.commit)
        previous = move.commit
    return edits


def _agrees_with(value: Any, expected: Any, other: Any) -> bool:
    """Return whether `value` equals `expected` in every key in which `expected` and `other` differ."""
    if same_json(expected, other):
        return True
    versions = (value, expected, other)
    if not all(isinstance(version, dict) for version in versions):
        return same_json(value, expected)
    keys = expected.keys() | other.keys()
    return all(_agrees_with(*(version.get(key, _MISSING_KEY) for version in versions)) for key in keys)


class _ReflogEntry(NamedTuple):
    """A move of HEAD. `is_commit` means that `git commit` made it, from the files as they were."""

    id: str
    commit: str
    is_commit: bool


class _Repository:
    """Cached, read-only queries of a git repository. If git fails or lacks a commit, the result is empty."""

    def __init__(self, top: Path, stack: contextlib.ExitStack) -> None:
        self._top, self._stack = top, stack
        self._environment = {name: value for name, value in os.environ.items() if name not in _GIT_HOOK_VARIABLES}
        self._git = functools.cache(self._run_git)
        self.head = self._git("rev-parse", "--verify", "--quiet", "HEAD").strip()
        self._log = functools.cache(self._read_log)
        self.fixtures = functools.cache(self._read_fixtures)

    @property
    def stashes(self) -> list[str]:
        """Each stash, and the commit that holds its untracked files."""
        return [name for stash in self._git("stash", "list", "--format=%H").split() for name in (stash, f"{stash}^3")]

    def merge_base(self, commit: str) -> str:
        return self._git("merge-base", commit, "HEAD").strip() if commit else ""

    def commits_after(self, ancestor: str) -> set[str]:
        return set(self._git("rev-list", _MAX_COMMITS, f"{ancestor}..HEAD" if ancestor else "HEAD").split())

    def changes(self, file: Path, revisions: str) -> list[str]:
        """Return the commits that change a file, newest first. `revisions` is HEAD or --all."""
        return self._log(revisions, self._relative(file.parent)).get(self._relative(file), [])

    @functools.cached_property
    def reflog(self) -> list[_ReflogEntry]:
        """HEAD's reflog, newest first."""
        options = ("--walk-reflogs", "--no-show-signature", _MAX_COMMITS, "--date=raw", "--format=%H %gs %gd")
        entries = []
        for line in filter(None, self._git("log", *options, "HEAD").split("\n")):
            commit, _, action = line.partition(" ")
            is_commit = action.startswith(("commit:", "commit (amend)", "commit (initial)"))
            entries.append(_ReflogEntry(hashlib.sha256(os.fsencode(line)).hexdigest()[:12], commit, is_commit))
        return entries

    def reflog_since(self, commit: str, entry_id: str) -> list[_ReflogEntry]:
        """Return the entries after the one with this id, or else after HEAD was last at `commit`, oldest first."""
        ids, commits = [entry.id for entry in self.reflog], [entry.commit for entry in self.reflog]
        if entry_id in ids:
            return self.reflog[: ids.index(entry_id)][::-1]
        if commit in commits:
            return self.reflog[: commits.index(commit)][::-1]
        return [] if commit else self.reflog[::-1]

    def may_have_written(self, file: Path) -> bool:
        """Return whether the index has the file with its current modification time, as it does after a checkout."""
        name = f"\0{self._relative(file)}\0"
        tracked, modified = self._git("ls-files", "-z"), self._git("diff-files", "--name-only", "-z")
        if name not in f"\0{tracked}" or name in f"\0{modified}":
            return False
        # git may compare only whole seconds, but it always writes the index after the files.
        index = self._top / self._git("rev-parse", "--git-path", "index").removesuffix("\n")
        return file.stat().st_mtime_ns <= index.stat().st_mtime_ns

    def _read_fixtures(self, commit: str, file: Path) -> dict[str, FixtureData]:
        """Return the fixtures that a file held at a commit, by id."""
        if not commit or not file.is_relative_to(self._top):
            return {}
        content = self._read_blob(f"{commit}:{self._relative(file)}")
        try:
            fixtures = fixtures_in(content.decode(json.detect_encoding(content)), file) if content else {}
            return {name: as_json(fixture, "the fixture") for name, fixture in fixtures.items()}
        except (InvalidInput, UnicodeError):
            return {}

    def _read_log(self, revisions: str, folder: str) -> dict[str, list[str]]:
        """Return the commits that change each file in a folder."""
        options = ("--format=%x01%H", "--name-only", "--no-renames", "--full-history", "-m", "-z", _MAX_COMMITS)
        commits: dict[str, list[str]] = {}
        for record in self._git("log", "--no-show-signature", *options, revisions, "--", folder).split("\x01")[1:]:
            commit, *names = record.split("\0")
            for name in names:
                commits.setdefault(name.lstrip("\n"), []).append(commit)
        return commits

    def _relative(self, path: Path) -> str:
        return os.path.relpath(path, self._top)

    def _run_git(self, *arguments: str) -> str:
        try:
            result = subprocess.run([*_GIT, *arguments], cwd=self._top, env=self._environment, capture_output=True)
        except OSError:
            return ""
        return "" if result.returncode else os.fsdecode(result.stdout)

    @functools.cached_property
    def _cat_file(self) -> subprocess.Popen[bytes]:
        """The one process that serves all reads, of which a sync may need thousands."""
        pipe, command = subprocess.PIPE, [*_GIT, "cat-file", "--batch=%(objectsize)"]
        process = subprocess.Popen(
            command, cwd=self._top, env=self._environment, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
        )
        return self._stack.enter_context(process)

    def _read_blob(self, name: str) -> bytes:
        if "\n" in name:
            return b""
        stdin, stdout = self._cat_file.stdin, self._cat_file.stdout
        assert stdin
        assert stdout
        stdin.write(os.fsencode(name) + b"\n")
        stdin.flush()
        size = stdout.readline().strip()
        if not size:
            raise SetupError("git could not read this repository's history, so nothing was synced; try `git fsck`")
        return stdout.read(int(size) + 1)[:-1] if size.isdigit() else b""
