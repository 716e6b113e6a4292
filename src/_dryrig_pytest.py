"""dryrig's pytest plugin. It is outside the package, so that pytest imports dryrig only in projects that use it."""

from __future__ import annotations

import contextlib
import json
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from dryrig import HookTrace, Plugin, ScriptedModel, Trace

_ENDINGS = (".json", ".jsonc", ".jsonl", ".ndjson", ".yaml", ".yml")
_CASE_ENDINGS = tuple(f".dryrig{ending}" for ending in _ENDINGS)
# A file that holds cases matches every pattern of at least one of these tuples.
_KEY_PATTERNS = (
    ("id|input", "class_expected|min_results|asserts|differs_from"),
    # One of these may have a typo.
    ("input", r"checks|query|class\w+|\w+expected|min_\w+|as+ert\w*"),
    ("checks", "hook|agent", "event|prompt"),
    ("trigger|selection|ab", "(?:irrelevant_)?prompts"),
)
_PROJECTS = pytest.StashKey[dict[Path, Path | None]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("dryrig")
    group.addoption(
        "--dryrig-coverage",
        action="store_true",
        help="List the components, matchers, permission rules and hook lines that no test reaches.",
    )
    group.addoption(
        "--dryrig-fail-under",
        type=float,
        metavar="PERCENT",
        help="Fail if less of the components and hook lines is covered. Implies --dryrig-coverage.",
    )
    group.addoption(
        "--dryrig-coverage-output",
        metavar="DIR",
        help="Write coverage as JSON, LCOV and HTML to this folder. Implies --dryrig-coverage.",
    )


def pytest_configure(config: pytest.Config) -> None:
    option = config.option
    if option.dryrig_coverage or option.dryrig_fail_under is not None or option.dryrig_coverage_output:
        from dryrig.coverage.pytest_plugin import CoveragePlugin

        config.pluginmanager.register(CoveragePlugin(config), "dryrig-coverage")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    name, config = file_path.name.lower(), parent.config
    if not name.endswith(_ENDINGS) or name.startswith("."):
        return None
    is_named = name.endswith(_CASE_ENDINGS)
    projects = [_find_project(config, folder) for folder in (file_path.parent, config.invocation_params.dir)]
    if not is_named and not any(projects):
        return None
    from dryrig.pytest_items import CaseFile, case_files_of

    is_listed = any(case_files_of(config).holds(project, file_path) for project in projects if project)
    return CaseFile.from_parent(parent, path=file_path) if is_named or is_listed else None


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_collection_modifyitems(
    session: pytest.Session, config: pytest.Config, items: list[pytest.Item]
) -> Iterator[None]:
    """Add the cases that collection missed. This runs first, so that `-k` and `--lf` apply to them."""
    here = config.invocation_params.dir
    named = config.getoption("file_or_dir") or ["."]
    folders = [Path(os.path.realpath(here / name)) for name in named if os.path.isdir(here / name)]
    project = _find_project(config, here) if folders else None
    if project or any(config.stash.get(_PROJECTS, {}).values()):
        from dryrig.pytest_items import collect_missed_cases

        items += collect_missed_cases(session, project, folders)
    yield


def _find_project(config: pytest.Config, folder: Path) -> Path | None:
    """Return the root of the project that holds `folder`, if that project seems to use dryrig."""
    known = config.stash.setdefault(_PROJECTS, {})
    if folder not in known:
        is_a_root = folder in (config.rootpath, config.invocation_params.dir)
        is_top = folder == folder.parent or os.path.exists(folder / ".git")
        if os.path.lexists(folder / "dryrig.toml") or _configures_dryrig(folder / "pyproject.toml"):
            known[folder] = folder
        else:
            known[folder] = None if is_top else _find_project(config, folder.parent)
        if known[folder] is None and is_a_root and _may_have_fixtures(folder):
            known[folder] = folder
    return known[folder]


def _configures_dryrig(pyproject: Path) -> bool:
    text = _read_start(pyproject)
    return "dryrig" in text and bool(re.search(r"tool\W+dryrig\b|^\s*dryrig\s*\.", text, re.MULTILINE))


def _may_have_fixtures(root: Path) -> bool:
    for top in (root / "fixtures", root / "docs/fixtures"):
        for folder, _, names in os.walk(top):
            for text in (_read_start(Path(folder, name)) for name in names if name.lower().endswith(_ENDINGS)):
                if any(
                    all(re.search(rf"""(?:{keys})["']?\s*:""", text) for keys in patterns) for patterns in _KEY_PATTERNS
                ):
                    return True
    return False


def _read_start(file: Path) -> str:
    with contextlib.suppress(OSError):
        if file.is_file():
            with file.open("rb") as stream:
                raw = stream.read(2**17)
            return raw.decode(json.detect_encoding(raw), errors="replace")
    return ""


@pytest.fixture
def run_hook(request: pytest.FixtureRequest) -> Callable[..., HookTrace]:
    """Provide `dryrig.run_hook`. If the test fails, its report shows what each run did."""
    import dryrig
    from dryrig.pytest_items import with_trace_reports

    return with_trace_reports(dryrig.run_hook, request.node)


@pytest.fixture
def run_agent(request: pytest.FixtureRequest) -> Callable[..., Trace]:
    """Provide `dryrig.run_agent`. If the test fails, its report shows what each run did."""
    import dryrig
    from dryrig.pytest_items import with_trace_reports

    return with_trace_reports(dryrig.run_agent, request.node)


@pytest.fixture(scope="session")
def load_plugin() -> Callable[..., Plugin]:
    """Provide `dryrig.load_plugin`."""
    import dryrig

    return dryrig.load_plugin


@pytest.fixture
def scripted_model() -> Iterator[Callable[..., ScriptedModel]]:
    """Provide a function that starts a `dryrig.ScriptedModel`, which is stopped and verified after the test."""
    import dryrig

    with contextlib.ExitStack() as models:

        def start(*args: Any, **options: Any) -> ScriptedModel:
            return models.enter_context(dryrig.ScriptedModel(*args, **options))

        yield start
