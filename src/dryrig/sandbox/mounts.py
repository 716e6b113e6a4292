"""The rules for which host paths may appear in the sandbox."""

import contextlib
import os
import pwd
from pathlib import Path

import msgspec

from dryrig.config import find_config
from dryrig.core.batch import once_per_batch
from dryrig.core.errors import InvalidInput

SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
# These are under the system's folders but hold user data: container images keep the project in /usr/src.
HIDDEN_FOLDERS = ("/usr/src", "/usr/home", "/usr/local/src", "/usr/local/etc")


class Mount(msgspec.Struct, frozen=True):
    """A real host path shown in the sandbox. With `changes`, it is an overlay, and writes go there instead."""

    host: Path
    inner: str
    writable: bool = False
    changes: Path | None = None


def is_within(path: str, folders: tuple[str, ...]) -> bool:
    return f"{path}/".startswith(tuple(f"{folder}/" for folder in folders))


def is_system(path: str) -> bool:
    """Return whether this path is visible in every sandbox."""
    return is_within(path, (*SYSTEM_FOLDERS, "/etc/alternatives")) and not is_within(path, HIDDEN_FOLDERS)


@once_per_batch
def contains_home(path: str | Path) -> bool:
    """Return whether `path` is the user's home folder or one of its parents."""
    homes = [os.path.expanduser("~")]
    with contextlib.suppress(KeyError):
        homes.append(pwd.getpwuid(os.getuid()).pw_dir)
    real = os.path.realpath(path).rstrip("/")
    return any(is_within(os.path.realpath(home), (real,)) for home in homes)


def reject_home(path: Path) -> None:
    if contains_home(path):
        raise InvalidInput(f"{path} cannot be made readable in the sandbox: it holds your whole home folder")


@once_per_batch
def configured_reads() -> list[str]:
    """Return each path in `[sandbox] read`, both as written and with its links resolved."""
    config, paths = find_config(), []
    for written in config.settings.sandbox.read:
        real = config.resolve(written)
        reject_home(real)
        if not real.exists():
            raise InvalidInput(f"{config.file}: sandbox.read names {real}, which does not exist")
        paths += [str(real), os.path.abspath(config.root / os.path.expanduser(config.expand(written)))]
    return [path for path in dict.fromkeys(paths) if os.path.exists(path) and not contains_home(path)]
