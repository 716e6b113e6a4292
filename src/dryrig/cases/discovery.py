"""Finds the files that hold cases, and selects the cases to run."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from dryrig.cases.case import EXACT_ID, Case, ExperimentCase
from dryrig.cases.conversations import check_references, groups, with_dependencies
from dryrig.cases.fixtures import FixtureReader
from dryrig.cases.parser import read_cases, reject_duplicate_ids
from dryrig.config import Config
from dryrig.core.errors import InvalidInput, Place
from dryrig.core.text import count
from dryrig.core.typos import did_you_mean
from dryrig.files.documents import display_path

ENDINGS = (".json", ".jsonc", ".jsonl", ".ndjson", ".yaml", ".yml")
LOCK_NAME = "dryrig.lock.json"
DEFAULT_FOLDERS = ("fixtures", "docs/fixtures")

_CASE_ENDINGS = tuple(f".dryrig{ending}" for ending in ENDINGS)
_MAX_LINES = 21


def is_named_as_cases(name: str) -> bool:
    """Return whether a file's name marks it as a case file, as `a.dryrig.yaml` does."""
    return name.lower().endswith(_CASE_ENDINGS)


def find_cases(
    paths: Sequence[Path], config: Config, warn: Callable[[str], None], *, each_path: bool = False
) -> list[Case]:
    """Read every case under `paths`, or under the default paths. All invalid files are reported together.

    With `each_path`, a path that holds no case is an error even if the others do.
    """
    files_with_cases: set[str] = set()
    cases: list[Case] = []
    errors: dict[tuple[Place | None, str], InvalidInput] = {}
    fixtures = FixtureReader(lambda: config)
    for real, (file, may_be_other) in case_files(paths, config).items():
        try:
            found = read_cases(file, may_be_other=may_be_other, fixtures=fixtures)
        except InvalidInput as error:
            # An error in a file that all the fixtures use, such as the ban list, is reported once.
            errors.setdefault((error.place, error.cause), error)
            continue
        cases += found
        if found:
            files_with_cases.add(real)
        else:
            warn(f"{display_path(file)} is not a case file, and is left out")
    if len(errors) == 1:
        raise next(iter(errors.values()))
    if errors:
        raise InvalidInput(
            "\n".join([f"{len(errors):,} files cannot be used:", *map(str, errors.values())][:_MAX_LINES])
        )
    if not cases:
        named = ", ".join(map(str, paths or config.settings.paths))
        where = named or "fixtures/, docs/fixtures/ or any *.dryrig.* file"
        raise InvalidInput(f"no cases found in {where}; `dryrig init` writes some to start from")
    if each_path and len(roots := _named_roots(paths, config)) > 1:
        for root in roots:
            if files_with_cases.isdisjoint(case_files([root], config)):
                raise InvalidInput("no cases found here; take it out of the paths", Place(display_path(root)))
    reject_duplicate_ids(cases)
    check_references(cases)
    return cases


def select(
    cases: list[Case], filters: Sequence[str], shard: tuple[int, int] | None, *, live: bool = False
) -> list[Case]:
    """Return the cases for `dryrig run`, or with `live` those for `dryrig eval`.

    If every case needs a real model, `dryrig run` keeps them all, so that it can report them as skipped.
    """
    exact_ids = {EXACT_ID + case.id for case in cases} if filters else set()
    for text in filters:
        if text not in exact_ids and not any(case.matches(text) for case in cases):
            if text.startswith(EXACT_ID):
                known = [EXACT_ID + case.id for case in cases]
            else:
                known = [name for case in cases for name in (case.id, *case.tags, *case.classes)]
            raise InvalidInput(f"no case matches the filter {text!r}{did_you_mean(text, known)}")
    matching = _matching(cases, filters)
    others = {case.id for case in left_out(cases, filters, live=live)}
    chosen = [case for case in matching if case.id not in others]
    if live and not chosen:
        raise InvalidInput(
            f"found {count(len(matching), 'case')}, and none is for a real model: `dryrig run` runs them. "
            "`dryrig eval` takes trigger, selection and ab cases, agent cases with no script, and cases with a rubric"
        )
    chosen = chosen or matching
    return _shard_of(chosen, *shard) if shard else chosen


def _shard_of(cases: list[Case], number: int, total: int) -> list[Case]:
    # Sorted by id, so that every machine splits the cases in the same way.
    id_groups = sorted(sorted(case.id for case in group) for group in groups(cases))
    ids = {case_id for group in id_groups[number - 1 :: total] for case_id in group}
    if not ids:
        grouped = "" if len(id_groups) == len(cases) else f", in {count(len(id_groups), 'group')} that cannot be split"
        raise InvalidInput(f"shard {number}/{total} has no cases: there are only {len(cases)}{grouped}")
    return [case for case in cases if case.id in ids]


def left_out(cases: list[Case], filters: Sequence[str], *, live: bool = False) -> list[Case]:
    """Return the matching cases that are for the other command. `dryrig eval` keeps linked fixtures together."""
    if not live:
        return [case for case in _matching(cases, filters) if case.needs_a_model]
    paid = {case.id for group in groups(cases) if any(case.costs_money for case in group) for case in group}
    return [case for case in _matching(cases, filters) if case.id not in paid and not isinstance(case, ExperimentCase)]


def _matching(cases: list[Case], filters: Sequence[str]) -> list[Case]:
    if not filters:
        return cases
    # `run --failed` can give thousands of ids.
    exact_ids = {text for text in filters if text.startswith(EXACT_ID)}
    others = [text for text in filters if text not in exact_ids]
    matching = (case for case in cases if EXACT_ID + case.id in exact_ids or any(map(case.matches, others)))
    return with_dependencies(matching, cases)


def case_files(paths: Sequence[Path], config: Config) -> dict[str, tuple[Path, bool]]:
    """Map the real path of each candidate file to its path as found, and whether it may hold other data."""
    found: dict[str, tuple[Path, bool]] = {}
    roots = _named_roots(paths, config)
    if not roots:
        roots = [config.root / name for name in DEFAULT_FOLDERS if (config.root / name).is_dir()]
        roots += [file for _, file in _walk(config.root, must_list=False) if is_named_as_cases(file.name)]
    for root in roots:
        if root.is_dir():
            for real, file in _walk(root, must_list=True):
                found.setdefault(real, (file, not is_named_as_cases(str(file))))
        elif not os.path.lexists(root):
            raise InvalidInput("no such file or folder", Place(display_path(root)))
        elif root.suffix.lower() not in ENDINGS:
            raise InvalidInput(f"a case file ends in one of {', '.join(ENDINGS)}", Place(display_path(root)))
        else:
            found[os.path.realpath(root)] = (root, False)
    return found


def _named_roots(paths: Sequence[Path], config: Config) -> list[Path]:
    return list(paths) or [config.resolve(path) for path in config.settings.paths]


def _walk(root: Path, *, must_list: bool) -> Iterator[tuple[str, Path]]:
    """Yield the real path and the path of each file that may hold cases. With `must_list`, links are followed."""
    pending, visited = [root], set()
    while pending:
        folder = pending.pop()
        try:
            entries = {entry.name: entry for entry in os.scandir(folder)}
        except OSError as error:
            if must_list:
                raise InvalidInput(f"cannot be listed: {error.strerror}", Place(display_path(folder))) from None
            continue
        if (real := os.path.realpath(folder)) in visited or "pyvenv.cfg" in entries:
            continue
        visited.add(real)
        subfolders = []
        for name in sorted(entries):
            is_link = entries[name].is_symlink()
            if name.startswith(".") or name in ("node_modules", "__MACOSX", LOCK_NAME):
                continue
            if os.path.isdir(entries[name]) if is_link else entries[name].is_dir():
                if must_list or not is_link:
                    subfolders.append(folder / name)
            elif name.lower().endswith(ENDINGS):
                yield os.path.realpath(entries[name]) if is_link else f"{real}/{name}", folder / name
        pending += reversed(subfolders)


def new_fixture_folder(config: Config, paths: Sequence[Path] = ()) -> Path:
    """Return the first folder in `paths`, or else the first that `dryrig run` reads, or else `fixtures/`."""
    folders = (path for path in (*paths, *_default_paths(config)) if path.is_dir())
    return Path(os.path.realpath(next(folders, config.root / "fixtures")))


def unread_folder_warning(folder: Path, config: Config) -> str:
    """Return a warning if `dryrig run` would not find a fixture in `folder`, and otherwise an empty string."""
    if any(Path(os.path.realpath(folder)).is_relative_to(path) for path in _default_paths(config)):
        return ""
    return f"`dryrig run` does not read {display_path(folder)} by default; add it to `paths` in dryrig.toml"


def _default_paths(config: Config) -> list[Path]:
    return [config.resolve(path) for path in config.settings.paths or DEFAULT_FOLDERS]
