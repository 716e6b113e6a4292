"""Finding a CLI's profile by name and version, among the built-in CLIs and those that other packages register."""

from __future__ import annotations

import functools
import pkgutil
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from dryrig.agents.profile import Profile, SkillUse
from dryrig.config import find_config
from dryrig.core.batch import once_per_batch
from dryrig.core.errors import InvalidInput, SetupError
from dryrig.core.typos import unknown
from dryrig.sandbox.policy import needs_sandbox

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

DEFAULT_CLI = "claude"
ENTRY_POINT_GROUP = "dryrig.adapters"

_BUILT_IN = {
    "claude": "dryrig.agents.clis.claude.profile:PROFILES",
    "codex": "dryrig.agents.clis.codex.profile:PROFILES",
}
CLIS = tuple(_BUILT_IN)


def known_clis() -> tuple[str, ...]:
    """Return the names of the built-in CLIs, and then of those that installed packages register."""
    return tuple(dict.fromkeys([*CLIS, *(point.name for point in _entry_points())]))


def profile_for(cli: str, version: str | None = None) -> Profile:
    """Return the profile of a CLI. This never starts the CLI.

    Args:
        cli: The CLI's name.
        version: A version of it, such as "2.1.358". The default is the newest that has a profile.

    Returns:
        The profile with the highest `min_version` that is not above `version`.

    Raises:
        InvalidInput: If the CLI is unknown, or the version is malformed or older than every profile.
        SetupError: If another package's adapter is broken.
    """
    if not isinstance(cli, str) or (cli not in CLIS and cli not in known_clis()):
        raise InvalidInput(unknown("cli", cli, known_clis()), path=("cli",))
    profiles = profiles_of(cli)
    if version is None:
        return profiles[-1]
    for profile in reversed(profiles):
        if _version_key(profile.min_version) <= _version_key(version):
            return profile
    oldest = profiles[0]
    raise InvalidInput(f"{oldest.title} {version} is not supported; use {oldest.min_version} or newer", path=("cli",))


@functools.cache
def profiles_of(cli: str) -> tuple[Profile, ...]:
    """Return every profile of a known CLI, oldest first."""
    profiles = pkgutil.resolve_name(_BUILT_IN[cli]) if cli in _BUILT_IN else _load_adapter(cli)
    return tuple(sorted(profiles, key=lambda profile: _version_key(profile.min_version)))


def skill_use(cli: str) -> SkillUse:
    """Return how a model invokes a skill under the named CLI. Raises InvalidInput if its profile does not say."""
    found = profile_for(cli).skill_use
    if found is None:
        raise InvalidInput(f"the adapter of {cli} does not say how skills are used", path=("cli",))
    return found


def _version_key(version: str) -> tuple[int, ...]:
    """Return the numbers of a version, for comparison. A suffix such as `-beta` is ignored, and 2.1 equals 2.1.0."""
    numbers = re.match(r"\d+(?:\.\d+)*", version)
    if numbers is None:
        raise InvalidInput(f"{version!r} is not a version; write it as numbers, such as 2.1.0", path=("cli",))
    return tuple(map(int, re.sub(r"(?:\.0+)+$", "", numbers[0]).split(".")))


def _load_adapter(cli: str) -> list[Profile]:
    """Return the profiles behind another package's entry point, which names one profile or a sequence of them."""
    point, *others = (point for point in _entry_points() if point.name == cli)
    adapter = f"the adapter {cli!r} ({point.value}, of the package {point.dist.name if point.dist else 'unknown'})"
    if others:
        raise SetupError(f"{adapter} is also registered as {others[0].value}; uninstall one of the two")
    upgrade = 'an adapter written for dryrig 0.1 must be upgraded: see "Adding a CLI" in the docs'
    try:
        loaded = point.load()
    except Exception as error:
        problem = f"{adapter} could not be loaded: {type(error).__name__}: {error}"
        imports_removed_name = isinstance(error, ImportError) and error.name == "dryrig.adapters"
        raise SetupError(f"{problem}; {upgrade}" if imports_removed_name else problem) from error
    profiles = list(loaded) if isinstance(loaded, list | tuple) else [loaded]
    if not profiles or not all(isinstance(profile, Profile) for profile in profiles):
        raise SetupError(f"{adapter} is not a dryrig.adapters.Profile or a sequence of them; {upgrade}")
    for profile in profiles:
        if profile.name != cli:
            raise SetupError(f"{adapter} calls itself {profile.name!r}; its name must be that of its entry point")
    return profiles


def _entry_points() -> list[EntryPoint]:
    # This is slow, since it reads the metadata of every installed package. The built-in CLIs never need it.
    from importlib.metadata import entry_points

    return sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda point: (point.name, point.value))


@once_per_batch
def _real_and_trusted(*folders: Path) -> tuple[list[Path], list[Path]]:
    if not folders:
        return [], []
    config = find_config()
    return [folder.resolve() for folder in folders], [config.resolve(path) for path in config.settings.sandbox.trusted]


def is_sandboxed(
    sandbox: object, folders: Iterable[Path] = (), *, foreign: bool = False, egress: object = None
) -> bool:
    """Return whether a run of the code in `folders` must be sandboxed, given what dryrig.toml trusts."""
    sources, trusted = _real_and_trusted(*folders)
    return needs_sandbox(sandbox, sources=sources, trusted=trusted, foreign=foreign, egress=egress)
