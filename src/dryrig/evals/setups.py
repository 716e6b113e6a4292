"""What a case is tested against, beside its own text. `--resume`, `rescore`, `merge` and the lock all ask here.

A trial keeps it as its `setup`: a few named hashes, such as `checks=1f0c files=9ab2`.
"""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from dryrig.cases.case import Case
from dryrig.cases.conversations import conversations
from dryrig.config import Config
from dryrig.evals.addresses import Address, model_addresses, pipeline_addresses
from dryrig.evals.digests import digest, secret_digest
from dryrig.runs.folder import Selection

if TYPE_CHECKING:
    from dryrig.evals.inputs import InputReader, Inputs
    from dryrig.evals.models import Models
    from dryrig.pipelines.settings import Pipeline

CHECKS, TURNS, MODELS, ENDPOINTS, CLI = "checks", "turns", "models", "endpoints", "cli"
FILES, LOCAL_FILES, PIPELINE, CREDENTIALS = "files", "local", "pipeline", "credentials"
NAMES = {
    CHECKS: "the checks, a schema or a ban list",
    TURNS: "the earlier turns",
    MODELS: "the model or the judge",
    ENDPOINTS: "the endpoint of the model or the judge",
    CLI: "the CLI's version",
    FILES: "the plugin's files or a script",
    LOCAL_FILES: "a file that git ignores, or that is outside the project",
    PIPELINE: "the pipeline's URL, headers or variables",
    CREDENTIALS: "the pipeline's URL, headers or variables",
}


def parts_of(setup: str) -> dict[str, str]:
    """The first release kept one hash, or none, and that has no parts."""
    return dict(part.split("=", 1) for part in setup.split() if "=" in part)


def joined(parts: Mapping[str, str]) -> str:
    return " ".join([f"{name}={parts[name]}" for name in sorted(parts)])


def differences(then: str, now: str, among: Collection[str]) -> list[str]:
    """Those of the parts `among` that both have, and that differ."""
    before, after = parts_of(then), parts_of(now)
    return [name for name in among if name in before and name in after and before[name] != after[name]]


class Setups:
    """`cases` hold whole conversations. `pipeline` is given where calls will be made, and `models` for an eval."""

    def __init__(
        self,
        config: Config,
        selection: Selection,
        cases: Sequence[Case],
        *,
        url: str | None = None,
        pipeline: Pipeline | None = None,
        models: Models | None = None,
        lock: Path | None = None,
    ) -> None:
        self._config, self._selection, self._url, self._pipeline = config, selection, url, pipeline
        self._models, self._lock = models, lock
        self._inputs: dict[str, Inputs] = {}
        # Thousands of fixtures share a few sets of checks.
        self._plain: dict[int, str] = {}
        self._earlier = {
            case.id: digest([(turn.id, turn.input_fingerprint) for turn in turns[:position]])
            for turns in conversations(cases)
            for position, case in enumerate(turns)
            if position
        }

    def inputs(self, case: Case) -> Inputs:
        if case.id not in self._inputs:
            addresses = dict(model_addresses(case, self._config, self._selection)) if self._models else {}
            if case.turn:
                addresses |= self._pipeline_addresses
                addresses["the conversation before it"] = Address.of(self._earlier.get(case.id))
            self._inputs[case.id] = dataclasses.replace(self._reader.read(case), addresses=addresses)
        return self._inputs[case.id]

    def of(self, case: Case) -> str:
        if not case.turn or case.graded or self._models or case.id in self._earlier:
            return joined(self._parts(case))
        if id(case.checks) not in self._plain:
            self._plain[id(case.checks)] = joined(self._parts(case))
        return self._plain[id(case.checks)]

    def _parts(self, case: Case) -> dict[str, str]:
        # A check holds the content of its schema or ban list, and what the configuration adds to it.
        semantic = self._config.settings.semantic if case.graded else None
        parts = {CHECKS: digest([[named.check for named in case.checks], semantic])}
        if case.turn:
            parts |= self._pipeline_parts | ({TURNS: self._earlier[case.id]} if case.id in self._earlier else {})
        else:
            parts |= self._file_parts(case) | self._cli_part(case)
        if self._models:
            parts[MODELS] = digest(self.inputs(case).models)
            parts[ENDPOINTS] = digest(
                {name: one.effective for name, one in model_addresses(case, self._config, self._selection)}
            )
        return parts

    def _file_parts(self, case: Case) -> dict[str, str]:
        from dryrig.evals.listings import TooLarge

        try:
            inputs = self.inputs(case)
        except TooLarge:
            if self._lock:
                raise
            # It can be run, but never shown to be unchanged.
            return {LOCAL_FILES: os.urandom(8).hex()}
        folders = {**inputs.folders, "": inputs.sources}
        shared, local = ({name: one.digests[side] for name, one in folders.items()} for side in (0, 1))
        return {FILES: digest(shared), LOCAL_FILES: digest(local)}

    def _cli_part(self, case: Case) -> dict[str, str]:
        if case.kind == "hook":
            return {}
        from dryrig.agents.registry import DEFAULT_CLI
        from dryrig.evals.cli_versions import installed_version

        sections = [setup.written for setup in case.experiment.setups.values()] if case.experiment else [case.section]
        versions = {cli: installed_version(cli) for cli in {section.get("cli") or DEFAULT_CLI for section in sections}}
        return {CLI: digest(versions)} if all(versions.values()) else {}

    @functools.cached_property
    def _reader(self) -> InputReader:
        # Imported here, so that a run of fixtures alone does not load the agents.
        from dryrig.evals.inputs import InputReader

        return InputReader(self._config, self._models, self._lock)

    @functools.cached_property
    def _pipeline_addresses(self) -> dict[str, Address]:
        return pipeline_addresses(self._config, self._url)

    @functools.cached_property
    def _pipeline_parts(self) -> dict[str, str]:
        """Where a variable is not set, as it need not be for `rescore`, there is no part."""
        parts = {}
        if all(address.effective for address in self._pipeline_addresses.values()):
            parts[PIPELINE] = digest({name: one.effective for name, one in self._pipeline_addresses.items()})
        if (pipeline := self._pipeline) and pipeline.secrets:
            memory = pipeline.memory and pipeline.memory.key
            parts[CREDENTIALS] = secret_digest(
                [pipeline.url, pipeline.settings.headers, pipeline.settings.body, memory]
            )
        return parts
