"""The computation of a case's setup: the hashes of everything that it is tested against, apart from its own text."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from dryrig.cases.case import Case, FixtureCase
from dryrig.cases.conversations import conversations
from dryrig.config import Config
from dryrig.pipelines.settings import Pipeline
from dryrig.runner.inputs.addresses import Address, pipeline_addresses
from dryrig.runs.hashes import digest, format_setup, secret_digest

if TYPE_CHECKING:
    from dryrig.runner.inputs.reader import InputReader, Inputs


class ModelSource(Protocol):
    """Says which real models a case would use. Both methods key their results by labels that the lock stores."""

    def names_for(self, case: Case) -> dict[str, str]: ...

    def addresses_for(self, case: Case) -> dict[str, Address]: ...


class SetupHasher:
    """Computes the setups and inputs of `cases`, which must include every turn of each conversation.

    `url` is the value of `--url`, and `pipeline` is given if it will be called. `models` and `lock` are for an
    eval.
    """

    def __init__(
        self,
        config: Config,
        cases: Sequence[Case],
        *,
        url: str | None = None,
        pipeline: Pipeline | None = None,
        models: ModelSource | None = None,
        lock: Path | None = None,
    ) -> None:
        self.config = config
        self._url = url
        self._pipeline = pipeline
        self._models = models
        self._lock = lock
        self._inputs: dict[str, Inputs] = {}
        # Thousands of fixtures share a few tuples of checks, which are keyed here by identity.
        self._fixture_setups: dict[int, str] = {}
        self._earlier_turns = {
            turns[position].id: digest([(turn.id, turn.input_fingerprint) for turn in turns[:position]])
            for turns in conversations(cases)
            for position in range(1, len(turns))
        }

    def inputs_of(self, case: Case) -> Inputs:
        """Return the detailed hashes that the lock stores."""
        if case.id not in self._inputs:
            models = self._models.names_for(case) if self._models else {}
            addresses = self._models.addresses_for(case) if self._models else {}
            if isinstance(case, FixtureCase):
                addresses |= self._pipeline_addresses
                addresses["the conversation before it"] = Address.of_constant(self._earlier_turns.get(case.id))
            self._inputs[case.id] = dataclasses.replace(self._reader.read(case), models=models, addresses=addresses)
        return self._inputs[case.id]

    def setup_of(self, case: Case) -> str:
        """Return the short form that each trial stores."""
        if not isinstance(case, FixtureCase) or case.graded or self._models or case.id in self._earlier_turns:
            return self._compute_setup(case)
        if id(case.checks) not in self._fixture_setups:
            self._fixture_setups[id(case.checks)] = self._compute_setup(case)
        return self._fixture_setups[id(case.checks)]

    def _compute_setup(self, case: Case) -> str:
        # A check's repr includes the content of its schema or ban list, and what the configuration adds to it.
        semantic = self.config.settings.semantic if case.graded else None
        parts = {"checks": digest([[named.check for named in case.checks], semantic])}
        parts |= self._pipeline_parts if isinstance(case, FixtureCase) else self._process_parts(case)
        if case.id in self._earlier_turns:
            parts["turns"] = self._earlier_turns[case.id]
        if self._models:
            addresses = self._models.addresses_for(case)
            parts["models"] = digest(self._models.names_for(case))
            parts["endpoints"] = digest({name: address.effective for name, address in addresses.items()})
        return format_setup(parts)

    def _process_parts(self, case: Case) -> dict[str, str]:
        """Return the parts of a hook's or an agent's setup: its files, and the version of its CLI."""
        from dryrig.runner.inputs.files import TooManyFiles

        versions = self._reader.cli_versions(case)
        parts = {"cli": digest(versions)} if versions and all(versions.values()) else {}
        try:
            inputs = self.inputs_of(case)
        except TooManyFiles:
            if self._lock:
                raise
            # The case can run, but can never be shown to be unchanged.
            return {**parts, "local": os.urandom(8).hex()}
        folders = {**inputs.folders, "": inputs.sources}
        parts["files"] = digest({name: folder.shared_digest for name, folder in folders.items()})
        parts["local"] = digest({name: folder.local_digest for name, folder in folders.items()})
        return parts

    @functools.cached_property
    def _reader(self) -> InputReader:
        # Imported here, so that a run of fixtures alone does not load the agents.
        from dryrig.runner.inputs.reader import InputReader

        return InputReader(self.config, self._lock)

    @functools.cached_property
    def _pipeline_addresses(self) -> dict[str, Address]:
        return pipeline_addresses(self.config, self._url)

    @functools.cached_property
    def _pipeline_parts(self) -> dict[str, str]:
        """The parts of a fixture's setup. One whose variables are not set, as under `rescore`, is omitted."""
        parts = {}
        effective = {name: address.effective for name, address in self._pipeline_addresses.items()}
        if all(effective.values()):
            parts["pipeline"] = digest(effective)
        if (pipeline := self._pipeline) and pipeline.secrets:
            memory_key = pipeline.memory and pipeline.memory.key
            settings = pipeline.settings
            parts["credentials"] = secret_digest([pipeline.url, settings.headers, settings.body, memory_key])
        return parts
