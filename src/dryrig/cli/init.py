"""`dryrig init`."""

from __future__ import annotations

import os
from pathlib import Path

import click

from dryrig.cli.console import echo, warn
from dryrig.core.errors import InvalidInput, Place
from dryrig.core.text import count, printable


@click.command()
@click.argument("folder", default=".", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--trust", is_flag=True, help="Also write a dryrig.toml that lets this folder's code run without the sandbox."
)
@click.option(
    "--cli",
    metavar="NAME[,NAME]",
    help="The agent CLIs to run the cases under. FOLDER is loaded as the first one would load it.  [default: claude]",
)
def init(folder: Path, trust: bool, cli: str | None) -> None:
    """Write starter cases for the plugin or project in FOLDER.

    This writes tests/starter.dryrig.yaml, with a case for each hook, skill, command and agent. The cases pin the text
    of skills, commands and agents. FOLDER defaults to the current folder. Nothing is run or overwritten.

    \b
    Example:
      dryrig init && dryrig run
    """
    from dryrig.agents.registry import DEFAULT_CLI, profile_for
    from dryrig.cases.starter import starter_cases, starter_text
    from dryrig.config import find_config
    from dryrig.files.documents import display_path
    from dryrig.files.storage import write_atomically, writing

    target = folder / "tests" / "starter.dryrig.yaml"
    if os.path.lexists(target):
        raise InvalidInput("already exists; move it away to write new starter cases", Place(display_path(target)))
    config_file = find_config(folder).file
    if trust and config_file and config_file.parent == folder.absolute():
        raise InvalidInput(
            'already exists; add `trusted = ["."]` to its [sandbox] table', Place(display_path(config_file))
        )
    names = list(dict.fromkeys(profile_for(name.strip()).name for name in (cli or DEFAULT_CLI).split(",")))
    cases = starter_cases(folder, warn, names[0])
    if names != [DEFAULT_CLI]:
        cli_key = {"cli": names if len(names) > 1 else names[0]}
        cases = [case | {kind: cli_key | case[kind] for kind in ("hook", "agent") if kind in case} for case in cases]
    with writing(target):
        target.parent.mkdir(exist_ok=True)
    write_atomically(target, starter_text(cases).encode())
    echo(printable(f"Wrote {count(len(cases), 'case')} to {display_path(target)}"))
    if trust:
        write_atomically(
            folder / "dryrig.toml",
            b'[sandbox]\n# This folder is our own code, so it runs without the sandbox.\ntrusted = ["."]\n',
        )
        echo(printable(f"Wrote {display_path(folder / 'dryrig.toml')}"))
    echo("Run them with `dryrig run`, or with pytest.")
