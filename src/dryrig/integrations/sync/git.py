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
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from dryrig.core.errors import InvalidInput, SetupError
from dryrig.files.documents import parse_documents
from dryrig.files.git import repository_root
from dryrig.files.validation import as_json
from dryrig.integrations.sync.editor import cases_in
from dryrig.integrations.sync.state import FixtureData, SyncEntry, same_json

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
        # Each folder is looked up once, and the folders of one repository share its reader.
        self._top_of = functools.cache(repository_root)
        self._repository_at = functools.cache(lambda top: _Repository(top, stack))

    def new_entry(self, file: str, digest: str | None, *, is_own: bool = False) -> SyncEntry | None:
        """Return the record entry of a fixture on which both sides agree.

        A digest of None means that both have deleted it. That is recorded only if a checkout could undo it.
        """
        repository = self._repository(self._path(file))
        if not repository or not repository.head:
            return SyncEntry(file, digest, commit="", is_own=is_own) if digest else None
        reflog_id = repository.reflog[0].id if repository.reflog else ""
        return SyncEntry(file, digest, commit=repository.head, move=reflog_id, is_own=is_own)

    def conflict(
        self, name: str, entry: SyncEntry, file: Path | None, *, synced: FixtureData | None, current: FixtureData | None
    ) -> str | None:
        """Return why the `current` fixture may not replace the `synced` one in the table, or None if it may."""
        synced_file = self._path(entry.file)
        file = file or synced_file
        repository = self._repository(file)
        if not repository:
            return None
        if not repository.head:
            return "the commit of the last sync cannot be read" if entry.commit else None
        return _FixtureHistory(repository, name, file, synced_file, synced, current, entry).conflict()

    def _path(self, file: str) -> Path:
        return Path(os.path.normpath(self._project / file))

    def _repository(self, file: Path) -> _Repository | None:
        top = self._top_of(file.parent)
        return self._repository_at(top) if top else None


@dataclass(frozen=True)
class _FixtureHistory:
    """The versions of one changed fixture: in git, at the last sync, and in the working tree."""

    repository: _Repository
    name: str
    file: Path
    synced_file: Path
    synced: FixtureData | None
    current: FixtureData | None
    entry: SyncEntry

    def conflict(self) -> str | None:
        """Return why the change looks like git's work, or None if it is an edit."""
        sync_commit = self._sync_commit()
        fork = self.repository.merge_base(sync_commit)
        after_fork = self.repository.commits_after(fork)
        ancestors = [fork, *(commit for commit in self._commits("HEAD") if commit in after_fork)]
        if not any(same_json(self._version(commit), self.synced) for commit in ancestors):
            has_synced_edit = _agrees_with(self.current, self.synced, self._version(fork))
            if not has_synced_edit and not self._was_committed_here(sync_commit, after_fork):
                return "the checked-out commit does not build on what was last synced"
            if self._was_discarded(sync_commit):
                return "what was last synced is in no commit, and the file has lost it, as after a stash or a reset"
        committed = self._version(self.repository.head)
        if not same_json(self.current, committed):
            for commit in self._commits("--all"):
                if not same_json(self._version(commit), committed) and self._is_reverted_to(commit):
                    return f"the file undoes what was last synced, as a checkout from commit {commit[:12]} would"
        return None

    def _sync_commit(self) -> str:
        """Return the commit of the last sync. If the entry names none, assume the newest with the synced version."""
        if self.entry.commit is not None:
            return self.entry.commit
        commits = (*self._commits("HEAD"), *self._commits("--all"))
        matching = (commit for commit in commits if same_json(self._version(commit), self.synced))
        return next(matching, self.repository.head)

    def _was_committed_here(self, sync_commit: str, after_fork: set[str]) -> bool:
        """Return whether HEAD includes the local commit that took in the synced edit, or nothing was committed yet."""
        base = self._version(sync_commit)
        previous = sync_commit
        edits: set[str] = set()
        for move in self.repository.reflog_since(sync_commit, self.entry.move):
            continues = previous in edits if edits else same_json(self._version(previous), base)
            if move.is_commit and continues and not same_json(self._version(move.commit), base):
                edits.add(move.commit)
            previous = move.commit
        return not edits.isdisjoint(after_fork) if edits else same_json(self._version(self.repository.head), base)

    def _was_discarded(self, sync_commit: str) -> bool:
        """Return whether an edit that was synced but never committed has been stashed or reset."""
        base = self._version(sync_commit)
        if same_json(base, self.synced):
            return False
        stashed = (self._version(stash) for stash in self.repository.stashes)
        is_stashed = bool(self.synced) and any(same_json(version, self.synced) for version in stashed)
        return (is_stashed and not _agrees_with(self.current, self.synced, base)) or self._is_reverted_to(sync_commit)

    def _is_reverted_to(self, commit: str) -> bool:
        """Return whether the file undoes all that was synced since `commit`, in a way that git may have done."""
        version = self._version(commit)
        if same_json(version, self.synced):
            return False
        if self.current is None:
            # Every fixture is missing from some commit, so the rest of the file must match that commit too.
            file_matches = self.repository.fixtures(_INDEX, self.file) == self.repository.fixtures(commit, self.file)
            return version is None and file_matches and self.repository.may_have_written(self.file)
        if self.entry.is_own:
            # Undoing your own edit by hand is also an edit.
            return same_json(self.current, version) and self.repository.may_have_written(self.file)
        return _agrees_with(self.current, version, self.synced)

    def _commits(self, revisions: str) -> list[str]:
        files = dict.fromkeys((self.file, self.synced_file))
        return [commit for file in files for commit in self.repository.commits_changing(file, revisions)]

    def _version(self, commit: str) -> FixtureData | None:
        fixtures = self.repository.fixtures
        return fixtures(commit, self.file).get(self.name) or fixtures(commit, self.synced_file).get(self.name)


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
    # Tells this entry from others that moved HEAD to the same commit.
    id: str
    commit: str
    # Whether `git commit` made the entry, from the files as they were.
    is_commit: bool


class _Repository:
    """Cached, read-only queries of a git repository. If git fails or lacks a commit, the result is empty."""

    def __init__(self, top: Path, stack: contextlib.ExitStack) -> None:
        self._top, self._stack = top, stack
        self._environment = {name: value for name, value in os.environ.items() if name not in _GIT_HOOK_VARIABLES}
        self._git = functools.cache(self._run_git)
        self._log = functools.cache(self._read_log)
        self.fixtures = functools.cache(self._read_fixtures)

    @property
    def head(self) -> str:
        return self._git("rev-parse", "--verify", "--quiet", "HEAD").strip()

    @property
    def stashes(self) -> list[str]:
        """Each stash, and the commit that holds its untracked files."""
        return [name for stash in self._git("stash", "list", "--format=%H").split() for name in (stash, f"{stash}^3")]

    def merge_base(self, commit: str) -> str:
        return self._git("merge-base", commit, "HEAD").strip() if commit else ""

    def commits_after(self, ancestor: str) -> set[str]:
        return set(self._git("rev-list", _MAX_COMMITS, f"{ancestor}..HEAD" if ancestor else "HEAD").split())

    def commits_changing(self, file: Path, revisions: str) -> list[str]:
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
            documents = parse_documents(content.decode(json.detect_encoding(content)), file) if content else []
            cases = cases_in([document.data for document in documents])
            return {str(case.get("id")): as_json(case, "the fixture") for case in cases if isinstance(case, dict)}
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
        assert stdin and stdout
        stdin.write(os.fsencode(name) + b"\n")
        stdin.flush()
        size = stdout.readline().strip()
        if not size:
            raise SetupError("git could not read this repository's history, so nothing was synced; try `git fsck`")
        return stdout.read(int(size) + 1)[:-1] if size.isdigit() else b""
