"""Finding a CLI's executable."""

from __future__ import annotations

import importlib.util
import os
import shutil
from pathlib import Path

from dryrig.config import find_config
from dryrig.core.errors import SetupError


class WrongProgram(SetupError):
    """Raised when the configured path of a CLI is not an executable file, as opposed to the CLI not being installed."""


def find_program(name: str, title: str, *, bundled: tuple[str, str] | None = None) -> Path:
    """Return the first of $DRYRIG_NAME, `cli.NAME.path` in the configuration, the bundled copy, and `name` on PATH.

    `bundled` is the Python package that dryrig's extra `name` installs, and the program's path inside it.
    """

    def executable(path: Path, named_by: str) -> Path:
        if not path.is_file() or not os.access(path, os.X_OK):
            raise WrongProgram(f"{named_by} names {path} as {title}, but that is not an executable file")
        return path.resolve()

    variable = f"DRYRIG_{name.upper().replace('-', '_')}"
    if named := os.environ.get(variable):
        return executable(Path(shutil.which(named) or named), variable)
    config = find_config()
    if (cli := config.settings.cli.get(name)) and cli.path:
        return executable(config.resolve(cli.path), f"cli.{name}.path in {config.file}")
    # The package is located but not imported, since importing it is slow.
    package = importlib.util.find_spec(bundled[0]) if bundled else None
    if bundled and package and package.origin and (copy := Path(package.origin).parent / bundled[1]).is_file():
        return executable(copy, f"the {name} extra")
    if on_path := shutil.which(name):
        return Path(on_path).resolve()
    remedy = f"Install dryrig with its `{name}` extra, put" if bundled else "Put"
    raise SetupError(f"{title} ({name}) was not found. {remedy} `{name}` on PATH, or name the program in {variable}")
