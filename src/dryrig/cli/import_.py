"""`dryrig import`."""

from __future__ import annotations

import os
from pathlib import Path

import click

from dryrig.cli.console import echo, warn
from dryrig.core.errors import InvalidInput, Place
from dryrig.core.text import printable


@click.command("import")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write the case to this file.")
@click.option("--force", is_flag=True, help="Write over the output file if it exists.")
@click.option("--plugin", "plugins", metavar="SOURCE", multiple=True, help="A plugin for the case to test. Repeatable.")
@click.option("--project", metavar="SOURCE", help="A project for the case to test, whose files become the workspace.")
@click.option("--last", type=click.IntRange(min=1), metavar="N", help="Take only the session's last N prompts.")
@click.option("--id", "case_id", metavar="ID", help="The case's id.  [default: from the first prompt]")
def command(
    file: Path,
    output: Path | None,
    force: bool,
    plugins: tuple[str, ...],
    project: str | None,
    last: int | None,
    case_id: str | None,
) -> None:
    """Turn a Claude Code session transcript into a scripted case.

    FILE is a session's .jsonl file, from ~/.claude/projects. The case replays its prompts and the model's turns in the
    sandbox, with secrets masked and paths made relative. It is printed unless --output is given, and its paths are
    then relative to the current folder. Nothing is run.

    \b
    Example:
      dryrig import session.jsonl --plugin . --output tests/bug.dryrig.yaml
    """
    from dryrig.cases.importer.formats import import_file
    from dryrig.cases.importer.session_case import ImportOptions
    from dryrig.files.documents import display_path
    from dryrig.files.storage import write_atomically, writing

    if output == Path("-"):
        output = None
    if output and output.suffix.lower() not in (".yaml", ".yml"):
        raise InvalidInput("the case is YAML; name it as in bug.dryrig.yaml", Place(display_path(output)))
    if output and os.path.lexists(output) and not force:
        raise InvalidInput("already exists; give --force to write over it", Place(display_path(output)))
    folder = output.parent if output else Path()
    imported = import_file(file, ImportOptions(folder=folder, plugins=plugins, project=project, last=last, id=case_id))
    for note in imported.notes:
        warn(note)
    if output is None:
        # A case file is UTF-8, whatever the terminal's encoding is.
        click.echo(imported.text.encode(), nl=False)
        return
    with writing(output):
        folder.mkdir(parents=True, exist_ok=True)
    write_atomically(output, imported.text.encode())
    echo(printable(f"Wrote 1 case to {display_path(output)}. Read it, then run it with `dryrig run`."))
