"""Builds the repository that a `git` argument describes, around the files that are already in a workspace."""

from __future__ import annotations

import os
import shlex
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dryrig.agents.arguments import file_in_the_way
from dryrig.agents.world import git_objects
from dryrig.agents.world.git import GitState, Remote, is_git_path
from dryrig.agents.world.git_objects import Blob, ObjectStore
from dryrig.agents.world.git_rules import inherited_rules
from dryrig.agents.world.tracked_files import Rules, TrackedFiles, shared_files
from dryrig.core.errors import InvalidInput, SetupError
from dryrig.sandbox import trees
from dryrig.sandbox.workspace import Workspace

_SHARED_OBJECTS = "/run/git-objects"
# A file's owner and inode differ in the sandbox, so git must compare only its time and size.
_CORE = "[core]\n\trepositoryformatversion = 0\n\tbare = false\n\tcheckStat = minimal\n\ttrustctime = false\n"
_IDENTITY = f"[user]\n\tname = {git_objects.NAME}\n\temail = {git_objects.EMAIL}\n"
# These would leave a process running in the background.
_NO_MAINTENANCE = "[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n"
# Files are stored as they are, so no attribute of the project's may make one look changed.
_ATTRIBUTES = "* -text -filter -ident -working-tree-encoding\n"
# A remote helper, as in `man gitremote-helpers`, that connects git to a local repository.
_REMOTE_HELPER = (
    "!unset GIT_DIR; read -r request; echo connect; echo; read -r request service; echo; "
    'exec git "${{service#git-}}" {folder} #'
)
# Without optional locks, `git status` does not rewrite the index, which would count as a write of the run.
_ENVIRONMENT = {"GIT_OPTIONAL_LOCKS": "0"}


def build_repository(state: GitState, workspace: Workspace) -> None:
    """Make the project a repository. It must have been copied without its own `.git`, and nothing may have run."""
    try:
        _Repository(state, workspace).build()
    except trees.TooManyEntries:
        raise InvalidInput(f"git: the project holds more than {trees.MAX_ENTRIES:,} files and folders") from None
    except OSError as error:
        raise SetupError(f"cannot build the git repository: {error}") from None
    workspace.env |= _ENVIRONMENT


class _Repository:
    """A repository while it is being built."""

    def __init__(self, state: GitState, workspace: Workspace) -> None:
        self._state, self._workspace = state, workspace
        self._entries = workspace.changes.snapshot()
        self._excludes = inherited_rules(workspace.source) if workspace.source else ""
        self._store = ObjectStore()
        self._alternates: dict[str, bytes] = {}
        self._contents: dict[bytes, bytes] = {}
        self._statuses: dict[str, os.stat_result] = {}
        self._parents: dict[bytes, bytes | None] = {}
        self._trees: dict[bytes, bytes] = {}
        self._branches: dict[str, bytes] = {}
        self._tags: dict[str, bytes] = {}

    def build(self) -> None:
        state, workspace = self._state, self._workspace
        self._check_paths()
        project = self._add_project() if state.commits else {}
        index = self._apply(self._add_commits(project), state.staged, "staged", "staged")
        self._check_out(index, project)

        head = self._branches.get(state.branch)
        remotes = {remote: self._branches_of(remote) for remote in state.remotes}
        pack = self._store.pack_files() | self._alternates
        files: dict[str, str | bytes] = {
            **pack,
            **_ref_files("heads", self._branches),
            **_ref_files("tags", self._tags),
            "HEAD": f"{head.hex()}\n" if head and state.detached else f"ref: refs/heads/{state.branch}\n",
            "index": git_objects.index_file(index, self._statuses),
            "info/attributes": _ATTRIBUTES,
            "info/exclude": self._excludes,
        }
        config = _IDENTITY
        if "~/.gitconfig" in workspace.home.given:
            # Read again here, so that its identity wins.
            config += "[include]\n\tpath = ~/.gitconfig\n"
        for remote, branches in remotes.items():
            config += self._add_remote(remote, branches, pack)
            files |= _ref_files(f"remotes/{remote.name}", branches)
            if state.base in branches:
                files[f"refs/remotes/{remote.name}/HEAD"] = f"ref: refs/remotes/{remote.name}/{state.base}\n"
        files["config"] = config + self._upstreams(remotes) + _CORE + _NO_MAINTENANCE
        self._write_git_folder(files)

    def _check_paths(self) -> None:
        """Reject a path that leads through a link or a file of the project, or that names one of its folders."""
        if not any(self._state.file_sets) and ".git" not in self._entries:
            return
        files = {path for path, entry in self._entries.items() if entry.kind != "folder"}
        for path in (path for paths in self._state.file_sets for path in paths):
            if other := file_in_the_way(path, files):
                raise _invalid(f"{path} cannot be written, since {other} is a {self._entries[other].kind}")
            if path in self._entries and path not in files:
                raise _invalid(f"{path} is a folder of the project; name its files")
        if ".git" in files:
            raise _invalid("`files` cannot hold a file named .git")

    def _add_project(self) -> dict[str, Blob]:
        """Store the files that are in the workspace and are not ignored."""
        workspace, rules, untracked = self._workspace, self._rules(), self._state.untracked
        own, tracked = self._entries, TrackedFiles()
        if workspace.repeated and (overlay := workspace.changes.overlay):
            original, shared = overlay.lower.snapshot, shared_files(overlay.lower, rules)
            own = {path: entry for path, entry in own.items() if original.get(path) is not entry}
            tracked = TrackedFiles(shared)
            for path in (*own, *untracked, *(original.keys() - self._entries)):
                tracked.blobs.pop(path, None)
                tracked.statuses.pop(path, None)
            workspace.allow_reading(Path(shared.folder, "objects"), _SHARED_OBJECTS)
            self._alternates["objects/info/alternates"] = f"{_SHARED_OBJECTS}\n".encode()
        tracked.add({path: entry for path, entry in own.items() if path not in untracked}, rules, workspace.source)
        self._store, self._statuses = tracked.store, tracked.statuses
        return tracked.blobs

    def _rules(self) -> Rules:
        """Return the project's ignore rules, and those of the first commit."""
        paths = (path for path in self._entries if path.endswith(".gitignore"))
        found = {path: self._entries[path] for path in paths if _is_rules(path) and not is_git_path(path)}
        rules = {path: Path(entry.location).read_bytes() for path, entry in found.items() if entry.kind == "file"}
        for path, content in self._state.commits[0].files.items():
            if _is_rules(path):
                rules[path] = self._workspace.encode(content or "")
        if self._excludes:
            rules[".git/info/exclude"] = self._excludes.encode()
        return tuple(rules.items())

    def _is_executable(self, path: str) -> bool:
        entry = self._entries.get(path)
        if not entry or entry.kind != "file":
            return False
        return bool((entry.status or os.lstat(entry.location)).st_mode & stat.S_IXUSR)

    def _apply(self, files: Mapping[str, Blob], changes: Mapping[str, Any], key: str, where: str) -> dict[str, Blob]:
        changed = dict(files)
        for path, content in changes.items():
            if content is not None:
                data = self._workspace.encode(content)
                is_executable = data.startswith(b"#!") or self._is_executable(path)
                blob = self._store.add_blob(data, git_objects.EXECUTABLE if is_executable else git_objects.FILE)
                changed[path], self._contents[blob.id] = blob, data
            elif not changed.pop(path, None):
                raise _invalid(
                    f'{where} deletes {path}, which is not tracked there; write "" for an empty file', key, path
                )
        return changed

    def _add_commits(self, project: dict[str, Blob]) -> dict[str, Blob]:
        """Store the commits, set the branches and tags, and return the files at HEAD."""
        state = self._state
        files, files_on = project, dict[str, dict[str, Blob]]()
        commit_id = None
        for commit in state.commits:
            # A new branch starts from the commit before it in the list.
            parent = self._branches.get(commit.branch, commit_id)
            before = files_on.get(commit.branch, files)
            files = self._apply(before, commit.files, "commits", f"the commit {commit.message!r}")
            tree = self._trees[parent] if parent and not commit.files else self._store.add_tree(files)
            commit_id = self._add_commit(tree, parent, commit.message)
            self._branches[commit.branch], files_on[commit.branch] = commit_id, files
            self._tags |= dict.fromkeys(commit.tags, commit_id)
        if commit_id:
            head = self._branches.setdefault(state.branch, commit_id)
            self._branches.setdefault(state.base, next(iter(self._parents)))
            self._branches = dict.fromkeys(state.branches, head) | self._branches
            self._tags |= dict.fromkeys(state.tags, head)
        return files_on.get(state.branch, files)

    def _add_commit(self, tree: bytes, parent: bytes | None, message: str) -> bytes:
        commit = self._store.add_commit(tree, parent, message)
        self._parents[commit], self._trees[commit] = parent, tree
        return commit

    def _check_out(self, index: dict[str, Blob], project: dict[str, Blob]) -> None:
        """Make the workspace's files match the index, and then apply `dirty` and `untracked`."""
        state, workspace = self._state, self._workspace
        changed = {path: self._contents[blob.id] for path, blob in index.items() if blob != project.get(path)}
        workspace.write_files(changed)
        self._statuses |= {path: workspace.written_at(path).lstat() for path in changed}
        for path in project.keys() - index:
            workspace.remove_file(path)
        if tracked := sorted(state.untracked.keys() & index):
            raise _invalid(
                f"{tracked[0]} is tracked, so it cannot be `untracked`; use `dirty` to change it",
                "untracked",
                tracked[0],
            )
        for path, content in (state.untracked | state.dirty).items():
            self._statuses.pop(path, None)
            if content is not None:
                workspace.write_files({path: content})
            elif path in index:
                workspace.remove_file(path)
            else:
                raise _invalid(f'dirty deletes {path}, which is not tracked; write "" for an empty file', "dirty", path)

    def _branches_of(self, remote: Remote) -> dict[str, bytes]:
        """Return the remote's branches, and store the commits that only it has."""
        branches = dict(self._branches)
        tip = branches.pop(self._state.branch, None)
        for _ in range(remote.ahead):
            if not (tip := tip and self._parents[tip]):
                raise _invalid(
                    f"remote: to be {remote.ahead} ahead, the branch needs {remote.ahead + 1} commits",
                    "remote",
                    "ahead",
                )
        if tip and remote.pushed:
            for number in range(1, remote.behind + 1):
                tip = self._add_commit(self._trees[tip], tip, f"Remote commit {number}")
            branches[self._state.branch] = tip
        return branches

    def _add_remote(self, remote: Remote, branches: dict[str, bytes], pack: dict[str, bytes]) -> str:
        """Create a bare repository beside the workspace, and return the configuration that connects to it."""
        folder, inner = self._workspace.add_folder(f"{remote.name}.git")
        files = {
            **pack,
            **_ref_files("heads", branches),
            "HEAD": f"ref: refs/heads/{self._state.base}\n",
            "config": f"[core]\n\tbare = true\n[receive]\n\tautogc = false\n{_NO_MAINTENANCE}",
        }
        (folder / "refs").mkdir()
        for path, content in files.items():
            trees.write_below(str(folder), path, self._workspace.encode(content))
        config = f'[remote "{remote.name}"]\n\turl = {_quoted(remote.url or inner)}\n'
        config += f"\tfetch = +refs/heads/*:refs/remotes/{remote.name}/*\n"
        if remote.url:
            # With `vcs`, git runs `git remote-NAME` and never contacts the URL, with or without the sandbox.
            helper = f"offline{remote.name.encode().hex()}"
            command = _quoted(_REMOTE_HELPER.format(folder=shlex.quote(inner)))
            config += f"\tvcs = {helper}\n[alias]\n\tremote-{helper} = {command}\n"
        return config

    def _upstreams(self, remotes: dict[Remote, dict[str, bytes]]) -> str:
        """Return the configuration that makes each branch track `origin`, or else the only remote."""
        config = ""
        for remote, branches in remotes.items():
            if remote.name == "origin" or len(remotes) == 1:
                for name in branches:
                    config += f"[branch {_quoted(name)}]\n\tremote = {remote.name}\n"
                    config += f"\tmerge = {_quoted(f'refs/heads/{name}')}\n"
        return config

    def _write_git_folder(self, files: Mapping[str, str | bytes]) -> None:
        paths = {f".git/{path}": content for path, content in files.items()}
        if given := sorted(paths.keys() & self._entries):
            raise _invalid(f"dryrig writes {given[0]} itself, so `files` cannot hold it")
        self._workspace.write_files(paths)
        for name in ("hooks", "refs/heads", "refs/tags"):
            self._workspace.written_at(f".git/{name}").mkdir(parents=True, exist_ok=True)


def _ref_files(folder: str, refs: Mapping[str, bytes]) -> dict[str, bytes]:
    return {f"refs/{folder}/{name}": f"{commit.hex()}\n".encode() for name, commit in refs.items()}


def _is_rules(path: str) -> bool:
    return path.rpartition("/")[2] == ".gitignore"


def _quoted(value: str) -> str:
    escaped = value.replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"'


def _invalid(problem: str, *keys: str) -> InvalidInput:
    return InvalidInput(f"git: {problem}", path=("git", *keys))
