"""The `dryrig deps` command."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dryrig.cli.console import echo, warn

if TYPE_CHECKING:
    from dryrig.deps.fetcher import FetchResult

_MAX_NAMES = 8


@click.command()
@click.argument("arguments", nargs=-1, metavar="[SOURCE_OR_CASES]...")
@click.option(
    "--cases",
    multiple=True,
    type=click.Path(exists=True, path_type=Path),
    metavar="PATH",
    help="Fetch for the case files in this folder, even if it is a plugin or project too. May be repeated.",
)
@click.option(
    "--command",
    "commands",
    multiple=True,
    metavar="LINE",
    help="Also fetch for a command line that a test in Python gives inline. May be repeated.",
)
@click.option(
    "--cwd",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="The folder that each --command runs in.",
)
@click.option("--refresh", is_flag=True, help="Fetch everything again, to get the newest versions that are allowed.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON document.")
def deps(arguments: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Fetch the packages that hooks, status lines and MCP servers need, for use offline.

    Each argument is a plugin, a project, npm:NAME@VERSION, git+URL@COMMIT, a case file or a folder of them. By default
    it is this project, with its cases. The code runs in the sandbox, and can only read from your own registries.

    \b
    Example:
      dryrig deps
      dryrig deps my-plugin
      dryrig deps tests/hooks.dryrig.yaml

    Exit status: 0 nothing is missing; 2 bad usage; 3 something is still missing.
    """
    # Imported here to keep `--help` fast.
    from dryrig.core.secrets.redactor import Redactor
    from dryrig.core.text import printable
    from dryrig.deps.api import fetch_dependencies

    if options["cwd"] and not options["commands"]:
        raise click.UsageError("--cwd is the folder for --command; give a plugin or project as an argument")
    mask = Redactor().text
    results = []
    for result in fetch_dependencies(
        arguments,
        progress=lambda step: echo(printable(mask(f"fetching for {step}")), err=True),
        warn=lambda note: warn(mask(note)),
        **options,
    ):
        results.append(result)
        if not as_json:
            echo(printable(mask(line)) for line in _lines(result))
    if as_json:
        entries = [_document(result, mask) for result in results]
        click.echo(json.dumps({"format": 1, "entries": entries}, indent=2))
    elif not results:
        echo("Nothing to fetch: no hook, status line or MCP server runs a command.")
    sys.exit(3 if any(result.missing for result in results) else 0)


def _lines(result: FetchResult) -> Iterator[str]:
    from dryrig.checks.evidence.causes import listed
    from dryrig.core.text import count
    from dryrig.files.documents import display_path

    name = display_path(result.target.folder)
    if result.target.kind == "inline":
        name = f"the inline hooks in {name}"
    held = [f"the program {tool}" for tool in result.tools]
    if result.packages:
        held.append(f"{count(len(result.packages), 'package')} ({listed(result.packages, _MAX_NAMES, ', ')})")
    state = "incomplete" if result.missing else "ready" if result.is_new else "up to date"
    yield f"{name}: {state}, with {' and '.join(held) or 'nothing'} in the cache"
    yield from (f"  missing: {problem}" for problem in result.missing)
    if result.refused:
        yield f"  refused: {listed(result.refused, _MAX_NAMES, ', ')}; a fetch has no network but your own registries"
    yield from (f"  note: {note}" for note in result.notes)


def _document(result: FetchResult, mask: Any) -> dict[str, Any]:
    lists = ("packages", "tools", "missing", "refused", "notes")
    fields = {name: list(map(mask, getattr(result, name))) for name in lists}
    return {"folder": str(result.target.folder), "kind": result.target.kind, "fetched": result.is_new, **fields}
