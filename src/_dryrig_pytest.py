"""dryrig's pytest plugin. It stands outside the package so that pytest imports dryrig only when a test uses it."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from pathlib import Path

    from dryrig import HookTrace, Plugin, ScriptedModel, Trace

_ENDINGS = (".dryrig.yaml", ".dryrig.yml", ".dryrig.json", ".dryrig.jsonc", ".dryrig.jsonl", ".dryrig.ndjson")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if not file_path.name.lower().endswith(_ENDINGS) or file_path.name.startswith("."):
        return None
    from dryrig.pytest_items import CaseFile

    return CaseFile.from_parent(parent, path=file_path)


@pytest.fixture
def run_hook(request: pytest.FixtureRequest) -> Callable[..., HookTrace]:
    """dryrig.run_hook. If the test fails, its report shows what each run did."""
    import dryrig
    from dryrig.pytest_items import reporting

    return reporting(dryrig.run_hook, request.node)


@pytest.fixture
def run_agent(request: pytest.FixtureRequest) -> Callable[..., Trace]:
    """dryrig.run_agent. If the test fails, its report shows what each run did."""
    import dryrig
    from dryrig.pytest_items import reporting

    return reporting(dryrig.run_agent, request.node)


@pytest.fixture(scope="session")
def load_plugin() -> Callable[..., Plugin]:
    """dryrig.load_plugin."""
    import dryrig

    return dryrig.load_plugin


@pytest.fixture
def scripted_model() -> Iterator[Callable[..., ScriptedModel]]:
    """Starts a dryrig.ScriptedModel, which is stopped and held to its script when the test ends."""
    import dryrig

    with contextlib.ExitStack() as models:

        def start(*args: Any, **options: Any) -> ScriptedModel:
            return models.enter_context(dryrig.ScriptedModel(*args, **options))

        yield start
