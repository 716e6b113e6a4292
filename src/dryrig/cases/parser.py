"""Reading a case file. Everything is checked here, so that no mistake in a file waits for the run to show itself."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from dryrig.cases.case import (
    GIVEN,
    MEASURING_KEYS,
    Case,
    ExperimentCase,
    Named,
    ScriptedCase,
    Written,
    fingerprint_of,
    grading_of,
)
from dryrig.cases.fixtures import FixtureReader
from dryrig.cases.per_cli import per_cli
from dryrig.checks.base import parse_checks
from dryrig.checks.typos import is_same_name
from dryrig.config import Config, find_config
from dryrig.core.errors import InvalidInput, Place
from dryrig.core.redaction import secrets_in
from dryrig.files.documents import Document, KeyPath, display_path, read_documents
from dryrig.files.validation import convert, inside

if TYPE_CHECKING:
    from dryrig.cases.experiment import Experiment


class WrittenCase(Written):
    hook: dict[str, Any] | None = None
    agent: dict[str, Any] | None = None
    trigger: dict[str, Any] | None = None
    selection: dict[str, Any] | None = None
    ab: dict[str, Any] | None = None


TARGET_KEYS = ("hook", "agent", *MEASURING_KEYS)
_FIXTURE_KEYS = frozenset({"input", "asserts", "class_expected", "min_results", "differs_from"})
# A file that has none of these is some other kind of JSON or YAML.
_TELLTALE_KEYS = frozenset({"id", "checks", *_FIXTURE_KEYS, "hook", "agent"})


def read_cases(file: Path, *, may_be_other: bool = False, fixtures: FixtureReader | None = None) -> list[Case]:
    """The cases in `file`. With `may_be_other`, a file that is plainly not meant to hold cases gives none."""
    entries = _entries(file)
    if not entries:
        raise InvalidInput("the file holds no case", Place(display_path(file)))
    if may_be_other and not any(_looks_like_a_case(data) for _, _, data in entries):
        return []
    folder = _folder(os.path.abspath(file).rpartition("/")[0] or "/")
    return _cases(entries, folder, fixtures or FixtureReader(lambda: find_config(folder)))


def has_keys_of_a_case(file: Path) -> bool:
    """A stricter test than `may_be_other` makes, for a folder that may hold other data too: an `id` is not enough."""
    keys = {*_TELLTALE_KEYS, *MEASURING_KEYS}
    return any(isinstance(data, dict) and len(data.keys() & keys) > 1 for _, _, data in _entries(file))


def has_keys_of_ours(file: Path) -> bool:
    """Stricter again: an entry has a key that other tools do not use, or a typo for one of ours beside its target."""
    for data in (data for _, _, data in _entries(file) if isinstance(data, dict)):
        has_target = any(isinstance(data.get(key), dict) for key in ("input", "hook", "agent"))
        ours = (*_FIXTURE_KEYS - {"input"}, "checks") if has_target else ("class_expected",)
        if any(is_same_name(str(key), known) for key in data for known in ours):
            return True
    return False


def holds_only_cases(file: Path) -> bool:
    """Whether each entry has an id, something to run, and no key that a case cannot have."""
    known = {*WrittenCase.__struct_encode_fields__, *_FIXTURE_KEYS, "after"}
    try:
        entries = [data for _, _, data in _entries(file)]
    except InvalidInput:
        return False
    shaped = (data for data in entries if isinstance(data, dict) and "id" in data and data.keys() <= known)
    return 0 < len(entries) == sum(not data.keys().isdisjoint((*TARGET_KEYS, "input")) for data in shaped)


def _entries(file: Path) -> list[tuple[Document, KeyPath, Any]]:
    entries: list[tuple[Document, KeyPath, Any]] = []
    for document in read_documents(file):
        if isinstance(document.data, list):
            entries += [(document, (index,), item) for index, item in enumerate(document.data)]
        else:
            entries.append((document, (), document.data))
    return entries


def given_cases(written: Sequence[Mapping[str, Any]], config: Config) -> list[Case]:
    """Cases that Python gives as mappings. Their paths are relative to the current folder."""
    document = Document(GIVEN, [_plain(data) for data in written], dict)
    entries = [(document, (index,), data) for index, data in enumerate(document.data)]
    return _cases(entries, Path.cwd(), FixtureReader(lambda: config))


def _plain(value: Any) -> Any:
    from dryrig.agents.plugin import Plugin

    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, Plugin):
        return str(value.root)
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _cases(entries: Iterable[tuple[Document, KeyPath, Any]], folder: Path, fixtures: FixtureReader) -> list[Case]:
    cases = []
    for document, path, data in entries:
        with document.blame(path):
            if _is_fixture(data):
                cases.append(fixtures.read(data, folder, document, path))
                continue
            for cli, variant in per_cli(data, TARGET_KEYS):
                case = _case(variant, folder, document, path)
                cases.append(replace(case, id=f"{case.id}[{cli}]", cli=cli) if cli else case)
    if len(cases) > 1:
        refuse_duplicates(cases)
    return cases


def refuse_duplicates(cases: Iterable[Case]) -> None:
    seen: dict[str, Case] = {}
    for case in cases:
        if (first := seen.setdefault(case.id, case)) is not case:
            raise InvalidInput(f"duplicate id {case.id!r}; it is first used at {first.place}", case.place)


@functools.lru_cache(maxsize=1)
def _folder(name: str) -> Path:
    return Path(name)


def _is_fixture(data: Any) -> bool:
    return isinstance(data, dict) and not _FIXTURE_KEYS.isdisjoint(data) and data.keys().isdisjoint(TARGET_KEYS)


def _looks_like_a_case(data: Any) -> bool:
    if not isinstance(data, dict):
        return False
    if not _TELLTALE_KEYS.isdisjoint(data):
        return True
    # Cases wrapped in an object are a mistake to report, not another kind of file. Our own results have `format`.
    wrapped = [item for value in data.values() if isinstance(value, list) for item in value[:1] if "format" not in data]
    return any(isinstance(item, dict) and len(item.keys() & _TELLTALE_KEYS) > 1 for item in wrapped)


def _case(data: Any, folder: Path, document: Document, path: KeyPath) -> Case:
    # Imported here, so that a run of fixtures alone does not load the agents.
    from dryrig.cases.eval_sections import read_experiment
    from dryrig.cases.target_sections import agent_target, hook_target

    if not isinstance(data, dict):
        raise InvalidInput("a case is a mapping with `id`, `hook` or `agent`, and `checks`; or a pipeline fixture")
    written: WrittenCase = convert(data, WrittenCase)
    kinds = [kind for kind in TARGET_KEYS if data.get(kind) is not None]
    if len(kinds) != 1:
        raise InvalidInput(f"a case needs exactly one of: {', '.join(TARGET_KEYS)}; a pipeline fixture needs `input`")
    kind, measures = kinds[0], kinds[0] in MEASURING_KEYS
    if measures and written.pass_rate is not None:
        raise InvalidInput(
            f"pass_rate is not for {kind} cases, whose thresholds stand in `{kind}`", path=("pass_rate",)
        )
    trials, pass_rate = written.repeats()
    with inside("checks"):
        if not written.checks and not measures:
            raise InvalidInput(f"the case {written.id!r} has no checks, so it could never fail")
        checks = parse_checks([] if written.checks is None else written.checks)
    run, experiment = None, None
    with inside(kind):
        if kind == "hook":
            run = hook_target(data[kind], folder, checks)
        elif kind == "agent":
            run, experiment = agent_target(data[kind], folder)
        else:
            experiment = read_experiment(kind, data[kind], folder, checks)
    graded, judged = grading_of([*checks, *(experiment.fired if experiment else ())])
    sent = _sent(experiment) if experiment and measures else {}
    case_type: type[Case] = ExperimentCase if experiment else ScriptedCase
    return case_type(
        id=str(written.id),
        kind=kind,
        run=run,
        experiment=experiment,
        checks=tuple(Named(check.key, check, check.dimension) for check in checks),
        graded=graded,
        judged=judged,
        tags=written.tags,
        trials=trials,
        pass_rate=pass_rate,
        secrets=frozenset(secrets_in(data[kind]) | _secrets_in_tables(data[kind])),
        fingerprint=fingerprint_of(data | sent),
        input_fingerprint=fingerprint_of(sent or {kind: data[kind]}),
        document=document,
        path=path,
    )


def _sent(experiment: Experiment) -> dict[str, Any]:
    """With the order of the cells, which decides what a trial's number means."""
    return {
        "cells": [(cell.prompt, cell.arm) for cell in experiment.cells],
        "setups": {name: setup.written for name, setup in experiment.setups.items()},
        "stops_at": experiment.skills if experiment.stop_at_selection else (),
    }


def _secrets_in_tables(value: Any) -> set[str]:
    """In an `env` or `headers` table, wherever it stands, even a name as plain as `key` marks a secret."""
    found: set[str] = set()
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        is_table = key in ("env", "headers") and isinstance(item, dict)
        found |= secrets_in(item) if is_table else _secrets_in_tables(item)
    return found
