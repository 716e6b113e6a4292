"""What OLD and NEW name: folders, remote sources or git revisions."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

from dryrig.agents.sources import is_remote, resolve_source
from dryrig.agents.sources.clients import without_credentials
from dryrig.changes.trees import Tree, checkout_of, commit_tree, files_on_disk, folder_tree
from dryrig.core.errors import InvalidInput
from dryrig.core.text import printable, shorten
from dryrig.core.typos import did_you_mean
from dryrig.files import git
from dryrig.files.documents import display_path

Source = str | os.PathLike[str]

_PATH = re.compile(r"\.\.?(/|$)|[/~]")
_RANGE = re.compile(r"([^.](?:\.?[^.])*)?(\.\.\.?)((?![./]).*)")
_FULL_HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_UNSHALLOW = "this clone is shallow, so run `git fetch --unshallow`, or give actions/checkout `fetch-depth: 0`"


class Sides(NamedTuple):
    """The two sources. Both are given the folder name `name`, since a project or plugin may be named after it."""

    old: Tree
    new: Tree
    name: str
    labels: tuple[str, str]


def local_folders(*sources: Source) -> list[Path]:
    """Return the folders whose code a diff would run, without starting git. A revision comes from one of them."""
    folders = [resolve_source(source) for source in sources if not is_remote(source) and _is_folder(source)]
    return folders if _is_folder(sources[-1]) and not is_remote(sources[-1]) else [*folders, Path.cwd()]


def read_sides(old: Source, new: Source) -> Sides:
    """List the files of both sources. Raises InvalidInput if one does not exist, or could mean two things."""
    named = resolve_source(new) if not is_remote(new) and _is_folder(new) else Path.cwd()
    history = _History(named)
    revisions = str(old) if _may_be_revision(old) and not _is_folder(old) else ""
    span = _RANGE.fullmatch(revisions)
    if revisions and not (is_remote(new) or _is_folder(new) or history.is_revision(new)):
        # The change may have deleted this folder.
        gone = _History(Path(os.path.abspath(os.path.expanduser(new))))
        if gone.had_folder(span[1] or "HEAD" if span else revisions):
            named, history = gone.folder, gone
    if span and named.is_dir() and not _is_folder(new):
        raise InvalidInput(f"{old} names both versions, so NEW must be the folder to compare, and {new} is none")

    is_deleted = not named.is_dir()
    if span:
        first, last = (history.commit(name or "HEAD") for name in (span[1], span[3]))
        labels = (f"the merge base of {span[1] or 'HEAD'}" if span[2] == "..." else span[1] or "HEAD", span[3] or new)
        before = history.tree(history.merge_base(first, last, str(old)) if span[2] == "..." else first)
        after = history.tree(last) if span[3] else history.working
    else:
        labels = (str(old), new)
        before, after = _tree_of(old, history), history.working if is_deleted else _tree_of(new, history)
    if not before.files and not after.files:
        raise InvalidInput(f"neither {labels[0]} nor {labels[1]} has a file in {display_path(named)}")
    _list_shared_builds(before, after)
    _list_shared_builds(after, before)
    old_label, new_label = (without_credentials(os.fsdecode(label)) for label in labels)
    return Sides(before, after, (resolve_source(new) if is_remote(new) else named).name, (old_label, new_label))


def _is_folder(source: Source) -> bool:
    # A folder that a pull request names after its base commit must not stand in for that.
    if isinstance(source, str) and _FULL_HASH.fullmatch(source):
        return False
    return isinstance(source, str | os.PathLike) and os.path.isdir(os.path.expanduser(source))


def _may_be_revision(source: Source) -> bool:
    if not isinstance(source, str) or is_remote(source) or _PATH.match(source):
        return False
    return bool(source.strip()) and printable(source) == source and "://" not in source


def _tree_of(source: Source, history: _History) -> Tree:
    if _is_folder(source) and not is_remote(source) and history.is_revision(source):
        raise InvalidInput(f"{source} is both a folder and a git revision; write ./{source} or {source}^0")
    if _may_be_revision(source) and (history.is_revision(source) or not (_is_folder(source) or os.path.isfile(source))):
        return history.tree(history.commit(str(source)))
    folder = resolve_source(source).resolve()
    return history.working if folder == history.folder else folder_tree(folder)


def _list_shared_builds(tree: Tree, other: Tree) -> None:
    """Make an ignored path a part of a folder if the other version ships it, as an npm package does its build."""
    if tree.is_commit or other.is_commit or not tree.folder:
        return
    shipped = [name for name in tree.ignored if other.below(name) or (name in other.ignored and not tree.checkout)]
    tree.add({path: file for name in shipped for path, file in files_on_disk(tree.folder, name).items()})
    tree.ignored = [name for name in tree.ignored if name not in shipped]


class _History:
    """The revisions of one folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self._checkout = checkout_of(self.folder)
        self._working: Tree | None = None

    @property
    def working(self) -> Tree:
        self._working = self._working or (folder_tree(self.folder) if self.folder.is_dir() else Tree())
        return self._working

    def is_revision(self, source: Source) -> bool:
        return bool(self._checkout and _may_be_revision(source) and git.commit_of(self._checkout, str(source)))

    def had_folder(self, revision: str) -> bool:
        return self.is_revision(revision) and bool(self.tree(self.commit(revision)).files)

    def commit(self, revision: str) -> str:
        if self._checkout and (commit := git.commit_of(self._checkout, revision)):
            return commit
        folders = [entry.name for entry in Path.cwd().iterdir() if entry.is_dir()]
        if not self._checkout:
            where = display_path(self.folder)
            cause = f"a git repository ignores {where}" if git.repository_root(self.folder) else ""
            cause = cause or f"{where} is in no git repository"
            advice = did_you_mean(revision, folders)
            raise InvalidInput(f"{shorten(revision)} is not a folder, and cannot be a revision, since {cause}{advice}")
        if git.is_shallow(self._checkout):
            advice = f"; {_UNSHALLOW}"
        else:
            refs = git.ref_names(self._checkout)
            remote = next((name for name in refs if name.partition("/")[2] == revision), None)
            advice = f"; did you mean {remote!r}?" if remote else did_you_mean(revision, [*refs, *folders])
        where = display_path(self._checkout)
        raise InvalidInput(f"{shorten(revision)} is neither a folder nor a revision of the repository {where}{advice}")

    def merge_base(self, first: str, last: str, written: str) -> str:
        assert self._checkout
        if base := git.merge_base(self._checkout, first, last):
            return base
        advice = f"; {_UNSHALLOW}" if git.is_shallow(self._checkout) else ""
        raise InvalidInput(f"the revisions of {written} share no commit{advice}")

    def tree(self, commit: str) -> Tree:
        assert self._checkout
        return commit_tree(self._checkout, commit, self.folder, self.working.ignored)
