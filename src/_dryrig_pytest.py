"""dryrig's pytest plugin. It stands outside the package so that only a project that uses dryrig imports it."""

from __future__ import annotations

import contextlib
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
# A file with no such set of keys holds no case.
_SIGNS = (
    ("id|input", "class_expected|min_results|asserts|differs_from"),
    # One of these may have a typo.
    ("input", r"checks|query|class\w+|\w+expected|min_\w+|as+ert\w*"),
    ("checks", "hook|agent", "event|prompt"),
    ("trigger|selection|ab", "(?:irrelevant_)?prompts"),
)
_PROJECTS = pytest.StashKey[dict[Path, Path | None]]()


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    name, config = file_path.name.lower(), parent.config
    if not name.endswith(_ENDINGS) or name.startswith("."):
        return None
    is_named = name.endswith(_CASE_ENDINGS)
    projects = [_project(config, folder) for folder in (file_path.parent, config.invocation_params.dir)]
    if not is_named and not any(projects):
        return None
    from dryrig.pytest_items import CaseFile, files_of

    is_listed = any(files_of(config).holds(project, file_path) for project in projects if project)
    return CaseFile.from_parent(parent, path=file_path) if is_named or is_listed else None


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_collection_modifyitems(
    session: pytest.Session, config: pytest.Config, items: list[pytest.Item]
) -> Iterator[None]:
    """It comes before all others, so that `-k`, `--lf` and their like see what it adds."""
    here = config.invocation_params.dir
    named = config.getoption("file_or_dir") or ["."]
    folders = [Path(os.path.realpath(here / name)) for name in named if os.path.isdir(here / name)]
    project = _project(config, here) if folders else None
    if project or any(config.stash.get(_PROJECTS, {}).values()):
        from dryrig.pytest_items import passed_over

        items += passed_over(session, project, folders)
    yield


def _project(config: pytest.Config, folder: Path) -> Path | None:
    """The root of the project that `folder` is in, if that seems to use dryrig."""
    known = config.stash.setdefault(_PROJECTS, {})
    if folder not in known:
        is_a_root = folder in (config.rootpath, config.invocation_params.dir)
        is_top = folder == folder.parent or os.path.exists(folder / ".git")
        if os.path.lexists(folder / "dryrig.toml") or _configures_dryrig(folder / "pyproject.toml"):
            known[folder] = folder
        else:
            known[folder] = None if is_top else _project(config, folder.parent)
        if known[folder] is None and is_a_root and _may_have_fixtures(folder):
            known[folder] = folder
    return known[folder]


def _configures_dryrig(pyproject: Path) -> bool:
    text = _start_of(pyproject)
    return "dryrig" in text and bool(re.search(r"tool\W+dryrig\b|^\s*dryrig\s*\.", text, re.MULTILINE))


def _may_have_fixtures(root: Path) -> bool:
    for top in (root / "fixtures", root / "docs/fixtures"):
        for folder, _, names in os.walk(top):
            for text in (_start_of(Path(folder, name)) for name in names if name.lower().endswith(_ENDINGS)):
                if any(all(re.search(rf"""(?:{keys})["']?\s*:""", text) for keys in sign) for sign in _SIGNS):
                    return True
    return False


def _start_of(file: Path) -> str:
    """Its ASCII, whether it is UTF-8, UTF-16 or UTF-32."""
    with contextlib.suppress(OSError):
        if file.is_file():
            with file.open("rb") as stream:
                return stream.read(2**17).replace(b"\0", b"").decode("latin-1")
    return ""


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
