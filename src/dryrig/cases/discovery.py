"""Which files hold cases, and which of their cases a run is to take."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from dryrig.cases.case import EXACT_ID, Case, ExperimentCase
from dryrig.cases.conversations import check_references, groups, with_what_they_need
from dryrig.cases.fixtures import FixtureReader
from dryrig.cases.parser import read_cases, refuse_duplicates
from dryrig.config import Config
from dryrig.core.errors import InvalidInput, Place, nearest
from dryrig.core.text import count
from dryrig.files.documents import display_path

ENDINGS = (".json", ".jsonc", ".jsonl", ".ndjson", ".yaml", ".yml")
LOCK_NAME = "dryrig.lock.json"
_CASE_ENDINGS = tuple(f".dryrig{ending}" for ending in ENDINGS)
DEFAULT_FOLDERS = ("fixtures", "docs/fixtures")
_MOST_ERRORS = 20


def is_named_as_cases(name: str) -> bool:
    return name.lower().endswith(_CASE_ENDINGS)


def find_cases(
    paths: Sequence[Path], config: Config, warn: Callable[[str], None], *, each_path: bool = False
) -> list[Case]:
    """Every case under `paths`, or under the default ones. All invalid files are reported together.

    With `each_path`, a path that holds no case is refused even if the others do.
    """
    holding: set[str] = set()
    cases: list[Case] = []
    errors: list[InvalidInput] = []
    fixtures = FixtureReader(lambda: config)
    for real, (file, may_be_other) in case_files(paths, config).items():
        try:
            found = read_cases(file, may_be_other=may_be_other, fixtures=fixtures)
        except InvalidInput as error:
            # A fault in a file that all of them use, such as the ban list, is told once.
            errors += [error] if not errors or str(error) != str(errors[-1]) else []
            continue
        cases += found
        if found:
            holding.add(real)
        else:
            warn(f"{display_path(file)} is not a case file, and is left out")
    if len(errors) == 1:
        raise errors[0]
    if errors:
        raise InvalidInput(
            "\n".join([f"{count(len(errors), 'file')} cannot be used:", *map(str, errors[:_MOST_ERRORS])])
        )
    if not cases:
        where = (
            ", ".join(map(str, paths or config.settings.paths)) or "fixtures/, docs/fixtures/ or any *.dryrig.* file"
        )
        raise InvalidInput(f"no cases found in {where}; `dryrig init` writes some to start from")
    if each_path and len(roots := _named_roots(paths, config)) > 1:
        for root in roots:
            if holding.isdisjoint(case_files([root], config)):
                raise InvalidInput("no cases found here; take it out of the paths", Place(display_path(root)))
    refuse_duplicates(cases)
    check_references(cases)
    return cases


def select(
    cases: list[Case], filters: Sequence[str], shard: tuple[int, int] | None, *, live: bool = False
) -> list[Case]:
    """The cases of `dryrig run`, or with `live` those of `dryrig eval`.

    If `dryrig run` is given nothing else, it keeps the cases that need a model, so as to report them as skipped.
    """
    for text in filters:
        if not any(case.matches(text) for case in cases):
            if text.startswith(EXACT_ID):
                known = [EXACT_ID + case.id for case in cases]
            else:
                known = [name for case in cases for name in (case.id, *case.tags, *case.classes)]
            guess = nearest(text, known)
            raise InvalidInput(f"no case matches the filter {text!r}" + (f"; did you mean {guess!r}?" if guess else ""))
    matching = _matching(cases, filters)
    others = {case.id for case in left_out(cases, filters, live=live)}
    chosen = [case for case in matching if case.id not in others] if others else matching
    if live and not chosen:
        raise InvalidInput(
            f"found {count(len(matching), 'case')}, and none is for a real model: `dryrig run` runs them. "
            "`dryrig eval` takes trigger, selection and ab cases, agent cases with no script, and cases with a rubric"
        )
    chosen = chosen or matching
    if shard:
        # By id, so that every machine deals the cases out alike.
        dealt = sorted(sorted(case.id for case in group) for group in groups(chosen))
        mine = {name for group in dealt[shard[0] - 1 :: shard[1]] for name in group}
        if not mine:
            whole = "" if len(dealt) == len(chosen) else f", in {count(len(dealt), 'group')} that cannot be split"
            raise InvalidInput(f"shard {shard[0]}/{shard[1]} has no cases: there are only {len(chosen)}{whole}")
        chosen = [case for case in chosen if case.id in mine]
    return chosen


def left_out(cases: list[Case], filters: Sequence[str], *, live: bool = False) -> list[Case]:
    """The cases that are for the other command. `dryrig eval` takes a conversation or a contrast whole."""
    if not live:
        has_any = any(case.needs_a_model for case in cases)
        return [case for case in _matching(cases, filters) if case.needs_a_model] if has_any else []
    spending = {case.id for group in groups(cases) if any(case.spends for case in group) for case in group}
    return [
        case for case in _matching(cases, filters) if case.id not in spending and not isinstance(case, ExperimentCase)
    ]


def _matching(cases: list[Case], filters: Sequence[str]) -> list[Case]:
    if not filters:
        return cases
    return with_what_they_need((case for case in cases if any(map(case.matches, filters))), cases)


def case_files(paths: Sequence[Path], config: Config) -> dict[str, tuple[Path, bool]]:
    """Each file once, by its real path, and whether it may turn out to be something other than cases."""
    found: dict[str, tuple[Path, bool]] = {}
    roots = _named_roots(paths, config)
    if not roots:
        roots = [config.root / name for name in DEFAULT_FOLDERS if (config.root / name).is_dir()]
        roots += [file for _, file in _walk(config.root, must_list=False) if is_named_as_cases(file.name)]
    for root in roots:
        if root.is_dir():
            for real, file in _walk(root, must_list=True):
                found.setdefault(real, (file, not is_named_as_cases(file.name)))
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
    """Each file that may hold cases, after its real path."""

    def refuse(error: OSError) -> None:
        raise InvalidInput(f"cannot be listed: {error.strerror}", Place(display_path(error.filename)))

    visited = set()
    for folder, folders, names in os.walk(root, onerror=refuse if must_list else None, followlinks=must_list):
        real = os.path.realpath(folder)
        if real in visited or "pyvenv.cfg" in names:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in ("node_modules", "__MACOSX"))
        parent = Path(folder)
        shown = sorted([name for name in names if name[0] != "." and name != LOCK_NAME])
        if shown := [name for name in shown if name.lower().endswith(ENDINGS)]:
            plain = _not_links(folder)
            for name in shown:
                yield f"{real}/{name}" if name in plain else os.path.realpath(parent / name), parent / name


def _not_links(folder: str) -> set[str]:
    """One listing, where asking of each file would be a call for each."""
    try:
        with os.scandir(folder) as entries:
            return {entry.name for entry in entries if not entry.is_symlink()}
    except OSError:
        return set()
