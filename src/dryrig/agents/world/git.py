"""The `git` argument: the repository that a run finds in its workspace. `repository.py` builds it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec

from dryrig.agents.arguments import checked_files, file_in_the_way
from dryrig.core.errors import InvalidInput
from dryrig.core.text import shorten
from dryrig.core.trace import workspace_path
from dryrig.files.validation import convert, inside, reject_unknown_keys

MAX_COMMITS = 1000
DEFAULT_BRANCH = "main"

_FIRST_MESSAGE = "Initial commit"
_KEYS = ("branch", "commits", "staged", "dirty", "untracked", "remote", "base", "branches", "tags", "detached")
_COMMIT_KEYS = ("message", "files", "branch", "tag", "tags")
_REMOTE_KEYS = ("url", "name", "pushed", "ahead", "behind")
# What `git check-ref-format --branch` rejects.
_BAD_NAME = r"^[-/]|[/.]$|^(HEAD|@|)$|(^|/)\.|\.lock(/|$)|\.\.|//|@\{|[\x00-\x20\x7f~^:?*\[\\\ud800-\udfff]|.{201}"
# `TRANSPORT::ADDRESS` makes git start a program.
_BAD_URL = r"^-|^$|^[\w+.-]+::|[\x00-\x1f\x7f\ud800-\udfff]"
_Count = Annotated[int, msgspec.Meta(ge=0, le=MAX_COMMITS)]


class Commit(msgspec.Struct, frozen=True, kw_only=True):
    """One commit. A file whose content is None is deleted."""

    message: str
    branch: str
    files: dict[str, Any] = {}
    tags: tuple[str, ...] = ()


class Remote(msgspec.Struct, frozen=True, kw_only=True):
    """A remote that has every branch. The other fields say how it differs on the branch that is checked out."""

    name: str = "origin"
    url: str | None = None
    pushed: bool = True
    ahead: _Count = 0
    behind: _Count = 0


class GitState(msgspec.Struct, frozen=True, kw_only=True):
    """A validated `git` argument. `base` is the default branch, and `branches` and `tags` are at HEAD."""

    branch: str
    base: str
    commits: tuple[Commit, ...]
    staged: dict[str, Any] = {}
    dirty: dict[str, Any] = {}
    untracked: dict[str, Any] = {}
    remotes: tuple[Remote, ...] = ()
    branches: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    detached: bool = False

    @property
    def file_sets(self) -> list[dict[str, Any]]:
        """Each mapping of paths to contents."""
        return [*(commit.files for commit in self.commits), self.staged, self.dirty, self.untracked]

    @property
    def texts(self) -> list[Any]:
        """The values that may hold secrets."""
        return [*self.file_sets, *(remote.url for remote in self.remotes), *(each.message for each in self.commits)]


def parse_git(value: object) -> GitState | Literal[False] | None:
    """Validate `git`. False means no repository, and None that the project's own is left as it is."""
    if value is None or value is False:
        return value
    with inside("git"):
        fields = {} if value is True else {"branch": value} if isinstance(value, str) else value
        if not isinstance(fields, Mapping):
            raise InvalidInput("git must be a mapping such as {branch: main}, a branch's name, true or false")
        reject_unknown_keys(fields, _KEYS)
        state = _parse_state({key: item for key, item in fields.items() if item is not None})
        _check_conflicts(state)
        return state


def _parse_state(fields: dict[str, Any]) -> GitState:
    branch = _name(fields, "branch") or DEFAULT_BRANCH
    base = _name(fields, "base")
    first = Commit(message=_FIRST_MESSAGE, branch=base or branch)
    commits = [first]
    if "commits" in fields:
        with inside("commits"):
            commits = _parse_commits(fields["commits"], branch)
        if base and all(commit.branch != base for commit in commits):
            commits.insert(0, first)
    if not base:
        named = (branch, *(commit.branch for commit in commits), *_names(fields, "branches"))
        base = "master" if "master" in named and DEFAULT_BRANCH not in named else DEFAULT_BRANCH
    with inside("remote"):
        remotes = _parse_remotes(fields.get("remote", False))
    with inside("detached"):
        detached = convert(fields.get("detached", False), bool, "git.detached")
    if not commits and any(remote.ahead or remote.behind for remote in remotes):
        raise InvalidInput("git.remote: a branch with no commit cannot be ahead or behind", path=("remote",))
    if not commits and (key := next((key for key in ("branches", "tags", "detached") if fields.get(key)), None)):
        raise InvalidInput(f"git.{key} needs a commit, and `commits` is empty", path=(key,))
    return GitState(
        branch=branch,
        base=base,
        commits=tuple(commits),
        staged=_files(fields, "staged"),
        dirty=_files(fields, "dirty"),
        untracked=checked_files(fields.get("untracked"), "untracked", normalize=_checked_path),
        remotes=remotes,
        branches=_names(fields, "branches"),
        tags=_names(fields, "tags"),
        detached=detached,
    )


def _parse_commits(value: object, branch: str) -> list[Commit]:
    if not isinstance(value, list | tuple):
        raise InvalidInput("git.commits must be a list, as in [{message: first, files: {a.txt: one}}]")
    if len(value) > MAX_COMMITS:
        raise InvalidInput(f"git.commits holds more than the limit of {MAX_COMMITS:,} commits")
    commits = []
    for index, item in enumerate(value):
        with inside(index):
            fields = {"message": item} if isinstance(item, str) else item
            if not isinstance(fields, Mapping):
                raise InvalidInput("a commit must be a message, or a mapping with `message` and `files`")
            reject_unknown_keys(fields, _COMMIT_KEYS)
            message = fields.get("message", f"Commit {index + 1}")
            if not isinstance(message, str) or "\0" in message:
                raise InvalidInput("a commit's message must be text without NUL; put it in quotes", path=("message",))
            tags = (*_names(fields, "tag"), *_names(fields, "tags"))
            on = _name(fields, "branch") or branch
            commits.append(Commit(message=message, branch=on, files=_files(fields, "files"), tags=tags))
    return commits


def _parse_remotes(value: object) -> tuple[Remote, ...]:
    if value is False:
        return ()
    if not isinstance(value, Mapping) or "origin" not in value:
        return (_parse_remote(value),)
    remotes = []
    for name, item in value.items():
        with inside(name):
            if name in _REMOTE_KEYS:
                raise InvalidInput(f"beside `origin`, each key names a remote; write origin: {{{name}: ...}}")
            remotes.append(_parse_remote(item, name=name))
    return tuple(remotes)


def _parse_remote(value: object, **fields: Any) -> Remote:
    if isinstance(value, str):
        fields["url" if fields or re.search("[:/]", value) else "name"] = value
    elif isinstance(value, Mapping):
        reject_unknown_keys(value, [key for key in _REMOTE_KEYS if key not in fields])
        fields |= value
    elif value is not True:
        raise InvalidInput("git.remote must be true, a URL, or a mapping such as {url: ..., ahead: 1}")
    remote: Remote = convert(fields, Remote, "git.remote")
    if not re.fullmatch(r"\w[\w.-]*", remote.name, re.ASCII) or re.search(_BAD_NAME, remote.name):
        raise InvalidInput(f"git.remote: {remote.name!r} cannot be the name of a remote")
    if remote.url is not None and re.search(_BAD_URL, remote.url):
        raise InvalidInput("git.remote: that is not a repository's URL, such as https://example.com/team/app.git")
    if not remote.pushed and (remote.ahead or remote.behind):
        raise InvalidInput("git.remote: a branch that is not pushed cannot be ahead or behind", path=("pushed",))
    return remote


def _name(fields: Mapping[str, Any], key: str) -> str | None:
    with inside(key):
        return None if fields.get(key) is None else _checked_name(fields[key])


def _names(fields: Mapping[str, Any], key: str) -> tuple[str, ...]:
    if not isinstance(fields.get(key), list | tuple):
        return tuple(filter(None, [_name(fields, key)]))
    names = []
    for index, name in enumerate(fields[key]):
        with inside(key, index):
            names.append(_checked_name(name))
    return tuple(names)


def _checked_name(name: object) -> str:
    if not isinstance(name, str):
        raise InvalidInput(f"git: the name of a branch or tag must be text, not {name!r}; put it in quotes")
    if re.search(_BAD_NAME, name):
        raise InvalidInput(f"git: {shorten(repr(name), 80)} cannot be the name of a branch or tag")
    return name


def _files(fields: Mapping[str, Any], key: str) -> dict[str, Any]:
    return checked_files(fields.get(key), key, normalize=_checked_path, may_delete=True)


def _checked_path(path: Any) -> str:
    normal = workspace_path(path)
    if is_git_path(normal):
        raise InvalidInput(f"git: {normal} is one of git's own paths, which no repository can hold")
    if re.search("[\ud800-\udfff]", normal):
        raise InvalidInput(f"git: the path {normal!r} is not valid text")
    return normal


def is_git_path(path: str) -> bool:
    """Return whether a relative path is a `.git`, or lies in one."""
    return "/.git/" in f"/{path.lower()}/"


def _check_conflicts(state: GitState) -> None:
    """Reject names that git, which keeps each as a file, cannot hold side by side."""
    tags = [*state.tags, *(tag for commit in state.commits for tag in commit.tags)]
    if len(set(tags)) < len(tags):
        raise InvalidInput("git: a tag is given twice")
    if both := sorted(state.untracked.keys() & (state.staged.keys() | state.dirty.keys())):
        raise InvalidInput(f"git: {both[0]} cannot be both untracked and staged or dirty", path=("untracked", both[0]))
    branches = [state.branch, state.base, *state.branches, *(commit.branch for commit in state.commits)]
    paths = [path for files in state.file_sets for path in files]
    for kind, names in (("branch", branches), ("tag", tags), ("file", paths)):
        known = set(names)
        for name in names:
            if other := file_in_the_way(name, known):
                raise InvalidInput(f"git: there cannot be both a {kind} {other} and a {kind} {name}")
