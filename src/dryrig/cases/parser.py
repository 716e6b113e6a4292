"""The parser of case files. It validates everything, so that a mistake in a file is reported before anything runs."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from dryrig.cases.case import (
    EXPERIMENT_KINDS,
    PYTHON_SOURCE,
    Case,
    CommonKeys,
    ExperimentCase,
    NamedCheck,
    ScriptedCase,
    fingerprint_of,
    grading_of,
)
from dryrig.cases.experiment import Experiment
from dryrig.cases.fixtures import FixtureReader
from dryrig.checks.agents.pins import EachInput
from dryrig.checks.framework.base import parse_checks
from dryrig.checks.general.trials import TrialsCheck
from dryrig.config import Config, find_config
from dryrig.core.errors import InvalidInput, Place
from dryrig.core.secrets.redactor import secrets_in
from dryrig.files.documents import Document, KeyPath, display_path, read_documents
from dryrig.files.validation import convert, inside

TARGET_KEYS = ("hook", "agent", "permissions", *EXPERIMENT_KINDS)
FIXTURE_KEYS = frozenset({"input", "asserts", "class_expected", "min_results", "differs_from"})
# A file that has none of these keys is some other kind of JSON or YAML.
CASE_KEYS = frozenset({"id", "checks", *FIXTURE_KEYS, "hook", "agent"})

# The thousands of fixture files in a folder share one Path, which keeps its text and its hash.
_shared_path = functools.lru_cache(maxsize=1)(Path)

# The data of one case, after its document and its position in it.
_Entry = tuple[Document, KeyPath, Any]


class CaseKeys(CommonKeys):
    """The keys of a case that is not a fixture."""

    hook: dict[str, Any] | None = None
    agent: dict[str, Any] | None = None
    permissions: dict[str, Any] | None = None
    trigger: dict[str, Any] | None = None
    selection: dict[str, Any] | None = None
    ab: dict[str, Any] | None = None


def read_cases(file: Path, *, may_be_other: bool = False, fixtures: FixtureReader | None = None) -> list[Case]:
    """Return the cases in `file`. With `may_be_other`, a file that is clearly not meant to hold cases gives none."""
    entries = read_entries(file)
    if not entries:
        raise InvalidInput("the file holds no case", Place(display_path(file)))
    if may_be_other and not any(_looks_like_a_case(data) for _, _, data in entries):
        return []
    folder = _shared_path(os.path.abspath(file).rpartition("/")[0] or "/")
    return _parse_entries(entries, folder, fixtures or FixtureReader(lambda: find_config(folder)))


def cases_from_mappings(mappings: Sequence[Mapping[str, Any]], config: Config) -> list[Case]:
    """Return the cases that were passed from Python. Their paths are relative to the current folder."""
    document = Document(PYTHON_SOURCE, [_to_plain_data(data) for data in mappings], dict)
    entries = [(document, (index,), data) for index, data in enumerate(document.data)]
    return _parse_entries(entries, Path.cwd(), FixtureReader(lambda: config))


def reject_duplicate_ids(cases: Iterable[Case]) -> None:
    seen: dict[str, Case] = {}
    for case in cases:
        first = seen.setdefault(case.id, case)
        if first is not case:
            raise InvalidInput(f"duplicate id {case.id!r}; it is first used at {first.place}", case.place)


def holds_only_cases(file: Path) -> bool:
    """Return whether every entry has an id, something to run, and no key that a case cannot have."""
    try:
        entries = [set(data) if isinstance(data, dict) else set() for _, _, data in read_entries(file)]
    except InvalidInput:
        return False
    known, targets = {*CaseKeys.__struct_encode_fields__, *FIXTURE_KEYS, "after"}, {*TARGET_KEYS, "input"}
    return bool(entries) and all("id" in keys and keys <= known and keys & targets for keys in entries)


def read_entries(file: Path) -> list[_Entry]:
    entries: list[_Entry] = []
    for document in read_documents(file):
        if isinstance(document.data, list):
            entries += [(document, (index,), item) for index, item in enumerate(document.data)]
        else:
            entries.append((document, (), document.data))
    return entries


def _looks_like_a_case(data: Any) -> bool:
    if not isinstance(data, dict):
        return False
    if not CASE_KEYS.isdisjoint(data):
        return True
    if "format" in data:  # One of dryrig's own reports.
        return False
    # Cases wrapped in an object are a mistake to report, not another kind of file.
    first_items = [value[0] for value in data.values() if isinstance(value, list) and value]
    return any(isinstance(item, dict) and len(item.keys() & CASE_KEYS) > 1 for item in first_items)


def _to_plain_data(value: Any) -> Any:
    from dryrig.agents.plugin import Plugin

    if isinstance(value, Mapping):
        return {_to_plain_data(key): _to_plain_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_plain_data(item) for item in value]
    if isinstance(value, Plugin):
        return str(value.root)
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _parse_entries(entries: Iterable[_Entry], folder: Path, fixtures: FixtureReader) -> list[Case]:
    cases: list[Case] = []
    for document, path, data in entries:
        with document.blame(path):
            if not isinstance(data, dict):
                raise InvalidInput("a case is a mapping with `id`, `hook` or `agent`, and `checks`; or a fixture")
            if not FIXTURE_KEYS.isdisjoint(data) and data.keys().isdisjoint(TARGET_KEYS):
                cases.append(fixtures.read(data, folder, document, path))
            else:
                cases += [parse_case(variant, cli, folder, document, path) for cli, variant in _per_cli(data).items()]
    if len(cases) > 1:
        reject_duplicate_ids(cases)
    return cases


def _per_cli(data: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Split a case whose `cli` is a list into one case for each CLI. Any other case is returned under ""."""
    for key in TARGET_KEYS:
        section = data.get(key)
        if isinstance(section, dict) and isinstance(names := section.get("cli"), list):
            if not names or not all(isinstance(name, str) and name for name in names) or len(set(names)) < len(names):
                raise InvalidInput("cli is one name, or a list of different names", path=(key, "cli"))
            return {name: {**data, key: {**section, "cli": name}} for name in names}
    return {"": data}


def parse_case(data: dict[str, Any], cli: str, folder: Path, document: Document, path: KeyPath) -> Case:
    """Parse a case that is not a fixture. `cli` is set if its file lists several CLIs."""
    # Imported here, so that a run of fixtures alone does not load the agents.
    from dryrig.cases.eval_sections import parse_experiment
    from dryrig.cases.target_sections import parse_agent, parse_hook

    written: CaseKeys = convert(data, CaseKeys)
    kinds = [kind for kind in TARGET_KEYS if data.get(kind) is not None]
    if len(kinds) != 1:
        raise InvalidInput(f"a case needs exactly one of: {', '.join(TARGET_KEYS)}; a pipeline fixture needs `input`")
    [kind] = kinds
    if kind in EXPERIMENT_KINDS and written.pass_rate is not None:
        message = f"pass_rate is not for {kind} cases; put their thresholds under `{kind}`"
        raise InvalidInput(message, path=("pass_rate",))
    trials, pass_rate = written.repeats()
    with inside("checks"):
        if not written.checks and (kind in ("hook", "agent") or "calls" in data[kind]):
            raise InvalidInput(f"the case {written.id!r} has no checks, so it could never fail")
        checks = parse_checks([] if written.checks is None else written.checks)

    run, experiment, design = None, None, {}
    named_checks = [NamedCheck(check.key, check, check.dimension) for check in checks]
    with inside(kind):
        if kind == "hook":
            run = parse_hook(data[kind], folder, checks)
            if "inputs" in data[kind]:
                named_checks = [
                    named if isinstance(named.check, TrialsCheck) else replace(named, check=EachInput([named.check]))
                    for named in named_checks
                ]
        elif kind == "agent":
            run, experiment = parse_agent(data[kind], folder)
        elif kind == "permissions":
            from dryrig.cases import permission_tables

            run = permission_tables.parse_permissions(data[kind], folder)
            named_checks[:0] = permission_tables.row_checks(data[kind], document, (*path, kind))
            design = permission_tables.inputs_of(data[kind])
        else:
            experiment = parse_experiment(kind, data[kind], folder, checks)
            design = _design_of(experiment)
    graded, judged = grading_of([*checks, *(experiment.fired if experiment else ())])
    if graded and "inputs" in data[kind]:
        raise InvalidInput("a graded check needs a case with one input", path=(kind, "inputs"))
    common: dict[str, Any] = {
        "id": f"{written.id}[{cli}]" if cli else str(written.id),
        "kind": kind,
        "cli": cli,
        "checks": tuple(named_checks),
        "graded": graded,
        "judged": judged,
        "tags": written.tags,
        "trials": trials,
        "pass_rate": pass_rate,
        "secrets": frozenset(secrets_in(data[kind]) | _secrets_in_tables(data[kind])),
        "fingerprint": fingerprint_of(data | design),
        "input_fingerprint": fingerprint_of(design or {kind: data[kind]}),
        "document": document,
        "path": path,
    }
    if experiment:
        return ExperimentCase(**common, experiment=experiment, scripted_run=run)
    assert run
    return ScriptedCase(**common, run=run)


def _design_of(experiment: Experiment) -> dict[str, Any]:
    """Return what an experiment sends, for its fingerprint. The order of cells decides what a trial's number means."""
    return {
        "cells": [(cell.prompt, cell.arm) for cell in experiment.cells],
        "setups": {name: arm.arguments for name, arm in experiment.arms.items()},
        "stops_at": experiment.skills if experiment.stop_at_selection else (),
    }


def _secrets_in_tables(value: Any) -> set[str]:
    """Return the secrets in every `env` or `headers` table, where even a name as plain as `key` marks one."""
    found: set[str] = set()
    if isinstance(value, list):
        found.update(*map(_secrets_in_tables, value))
    elif isinstance(value, dict):
        for key, item in value.items():
            is_table = key in ("env", "headers") and isinstance(item, dict)
            found |= secrets_in(item) if is_table else _secrets_in_tables(item)
    return found
