"""Reading earlier versions of fixtures from git. Nothing here changes a repository."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import os
import subprocess
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from dryrig.core.errors import InvalidInput, SetupError
from dryrig.files.documents import parse_documents
from dryrig.files.validation import as_json
from dryrig.integrations.sync.editor import cases_in
from dryrig.integrations.sync.model import Fixture

_GIT = ("git", "--literal-pathspecs", "-c", "core.fsmonitor=false", "-c", "safe.directory=*")
# A git hook that starts a sync has these set, relative to its own folder.
_OF_A_HOOK = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX")
_MOST_COMMITS = "--max-count=2000"


class Move(NamedTuple):
    """HEAD went to `commit`. With `is_own`, that commit was made here, from the files as they were."""

    commit: str
    is_own: bool
    # Tells this move from others to the same commit.
    mark: str


def top_of(folder: Path) -> Path | None:
    """The root of the working tree that `folder` is in, or would be in if it existed."""
    return next((one for one in (folder, *folder.parents) if (one / ".git").exists()), None)


class Repository:
    """Where git fails, or has no such commit, the answer is empty."""

    def __init__(self, top: Path, stack: contextlib.ExitStack) -> None:
        self._top, self._stack = top, stack
        self._environment = {name: value for name, value in os.environ.items() if name not in _OF_A_HOOK}
        self._output = functools.cache(self._run)
        self.fixtures = functools.cache(self._fixtures)
        self._changes = functools.cache(self._changes_in)

    @property
    def head(self) -> str:
        return self._output("rev-parse", "--verify", "--quiet", "HEAD").strip()

    @property
    def stashes(self) -> list[str]:
        """Each stash, and the commit that holds its untracked files."""
        return [
            name for stash in self._output("stash", "list", "--format=%H").split() for name in (stash, f"{stash}^3")
        ]

    def common_ancestor(self, commit: str) -> str:
        return self._output("merge-base", commit, "HEAD").strip() if commit else ""

    def commits_after(self, ancestor: str) -> set[str]:
        return set(self._output("rev-list", _MOST_COMMITS, f"{ancestor}..HEAD" if ancestor else "HEAD").split())

    def commits_changing(self, file: Path, revisions: str) -> list[str]:
        """Newest first. `revisions` is such as HEAD or --all."""
        return self._changes(revisions, self._name(file.parent)).get(self._name(file), [])

    @functools.cached_property
    def moves(self) -> list[Move]:
        """HEAD's reflog, newest first."""
        options = ("--walk-reflogs", "--no-show-signature", _MOST_COMMITS, "--date=raw", "--format=%H %gs %gd")
        moves = []
        for line in filter(None, self._output("log", *options, "HEAD").split("\n")):
            commit, _, action = line.partition(" ")
            is_own = action.startswith(("commit:", "commit (amend)", "commit (initial)"))
            moves.append(Move(commit, is_own, hashlib.sha256(os.fsencode(line)).hexdigest()[:12]))
        return moves

    def moves_since(self, commit: str, mark: str) -> list[Move]:
        """Oldest first, since the move with this mark, or else since HEAD last stood at `commit`."""
        for key, wanted in ((attrgetter("mark"), mark), (attrgetter("commit"), commit)):
            if wanted in (keys := list(map(key, self.moves))):
                return self.moves[: keys.index(wanted)][::-1]
        return [] if commit else self.moves[::-1]

    def may_have_written(self, file: Path) -> bool:
        """Whether the index has `file` with its present time of change, as it has after a checkout."""
        name = f"\0{self._name(file)}\0"
        tracked, touched = self._output("ls-files", "-z"), self._output("diff-files", "--name-only", "-z")
        if name not in f"\0{tracked}" or name in f"\0{touched}":
            return False
        # git may compare whole seconds only, but it writes the index after the files.
        index = self._top / self._output("rev-parse", "--git-path", "index").removesuffix("\n")
        return file.stat().st_mtime_ns <= index.stat().st_mtime_ns

    def _fixtures(self, commit: str, file: Path) -> dict[str, Fixture]:
        """Those that `file` held at `commit`, by id. The commit "" holds none, and ":0" is the index."""
        is_here = commit and file.is_relative_to(self._top)
        content = self._blob(f"{commit}:{self._name(file)}") if is_here else b""
        try:
            documents = parse_documents(content.decode(json.detect_encoding(content)), file) if content else []
            cases = cases_in([document.data for document in documents])
            return {str(case.get("id")): as_json(case, "it") for case in cases if isinstance(case, dict)}
        except (InvalidInput, UnicodeError):
            return {}

    def _changes_in(self, revisions: str, folder: str) -> dict[str, list[str]]:
        options = ("--format=%x01%H", "--name-only", "--no-renames", "--full-history", "-m", "-z", _MOST_COMMITS)
        changes: dict[str, list[str]] = {}
        for record in self._output("log", "--no-show-signature", *options, revisions, "--", folder).split("\x01")[1:]:
            commit, *names = record.split("\0")
            for name in names:
                changes.setdefault(name.lstrip("\n"), []).append(commit)
        return changes

    def _name(self, path: Path) -> str:
        return os.path.relpath(path, self._top)

    def _run(self, *arguments: str) -> str:
        try:
            done = subprocess.run([*_GIT, *arguments], cwd=self._top, env=self._environment, capture_output=True)
        except OSError:
            return ""
        return "" if done.returncode else os.fsdecode(done.stdout)

    @functools.cached_property
    def _reader(self) -> subprocess.Popen[bytes]:
        """One process serves all reads, since a sync may need thousands."""
        pipe, command = subprocess.PIPE, [*_GIT, "cat-file", "--batch=%(objectsize)"]
        reader = subprocess.Popen(
            command, cwd=self._top, env=self._environment, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
        )
        return self._stack.enter_context(reader)

    def _blob(self, name: str) -> bytes:
        if "\n" in name:
            return b""
        assert self._reader.stdin and self._reader.stdout
        self._reader.stdin.write(os.fsencode(name) + b"\n")
        self._reader.stdin.flush()
        size = self._reader.stdout.readline().strip()
        if not size:
            raise SetupError("git could not read this repository's history, so nothing was synced; try `git fsck`")
        return self._reader.stdout.read(int(size) + 1)[:-1] if size.isdigit() else b""
