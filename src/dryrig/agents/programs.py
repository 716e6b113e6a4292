"""Finding a CLI's executable."""

from __future__ import annotations

import importlib.util
import os
import shutil
from pathlib import Path

from dryrig.config import find_config
from dryrig.core.errors import SetupError


class WrongProgram(SetupError):
    """The user named a program that is none. That is a fault, where a CLI that was never installed need not be."""


def find_program(name: str, title: str, *, bundled: tuple[str, str] | None = None) -> Path:
    """The first of: $DRYRIG_NAME, `cli.NAME.path` in the configuration, the bundled copy, and `name` on PATH.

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
    # Found without importing the package, which is slow and which we do not use.
    package = importlib.util.find_spec(bundled[0]) if bundled else None
    if bundled and package and package.origin and (copy := Path(package.origin).parent / bundled[1]).is_file():
        return executable(copy, f"the {name} extra")
    if on_path := shutil.which(name):
        return Path(on_path).resolve()
    remedy = f"Install dryrig with its `{name}` extra, put" if bundled else "Put"
    raise SetupError(f"{title} ({name}) was not found. {remedy} `{name}` on PATH, or name the program in {variable}")
