"""The `dryrig diff` command."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dryrig.cli.common_options import FOLDER, budget_option, json_option, runs_at_once_option, seed_option
from dryrig.cli.console import echo, warn, width

if TYPE_CHECKING:
    from dryrig.changes.result import Diff

_STDOUT = Path("-")


def _file_option(name: str, what: str) -> Callable[[Any], Any]:
    kind = click.Path(dir_okay=False, allow_dash=True, path_type=Path)
    return click.option(name, type=kind, metavar="FILE", help=f"Write {what} to this file, or with - to stdout.")


@click.command()
@click.argument("old")
@click.argument("new", default=".")
@click.option("--cli", metavar="NAME", help="The agent CLI to compare for: claude (the default) or codex.")
@click.option("-v", "--verbose", is_flag=True, help="Show every change and file, and all the changed text.")
@json_option
@_file_option("--json-file", "the JSON document")
@_file_option("--markdown", "Markdown, which fits a pull-request comment,")
@_file_option("--html", "one self-contained page")
@click.option("--output", type=FOLDER, metavar="DIR", help="Write diff.json, diff.md and diff.html to this folder.")
@click.option("--warn-only", is_flag=True, help="Exit with 0 instead of 1 or 3, whatever differs or is undecided.")
@click.option(
    "--plugin",
    "only",
    multiple=True,
    metavar="NAME",
    help="Compare only the plugins of a marketplace that match this name or glob. May be repeated.",
)
@click.option("--fetch", is_flag=True, help="Also compare a marketplace's remote plugins whose pinned source changed.")
@budget_option
@seed_option
@runs_at_once_option
def diff(
    old: str,
    new: str,
    cli: str | None,
    verbose: bool,
    as_json: bool,
    json_file: Path | None,
    markdown: Path | None,
    html: Path | None,
    output: Path | None,
    warn_only: bool,
    budget: float | None,
    **options: Any,
) -> None:
    """Show what a change to a plugin or project does to the agent.

    OLD and NEW are each a folder, a git revision, npm:NAME@VERSION or git+URL@COMMIT. NEW is this folder by default.
    A revision is taken at the folder NEW, or else at this one. OLD may name two revisions as A..B, or their merge
    base and B as A...B; without B, the second is the working folder. Both run sandboxed, and neither is modified.

    \b
    Example:
      dryrig diff HEAD
      dryrig diff origin/main... plugins/guard --markdown diff.md
      dryrig diff v1.0..v1.1
      dryrig diff old-copy new-copy --json

    Exit status: 0 no change in behaviour; 1 some; 2 bad usage; 3 undecided, as when no input reached a changed line;
    130 interrupted, after printing a partial report.
    """
    # Imported here to keep `--help` fast.
    from dryrig.agents.registry import DEFAULT_CLI
    from dryrig.changes import api
    from dryrig.changes.result import DiffInterrupted
    from dryrig.config import find_config
    from dryrig.core.text import printable
    from dryrig.files.documents import display_path
    from dryrig.files.storage import write_atomically, writing
    from dryrig.reports.diff.progress import diff_progress
    from dryrig.reports.diff.terminal import diff_report

    asked = [("json", _STDOUT if as_json else None), ("json", json_file), ("md", markdown), ("html", html)]
    asked += [(format, output and output / f"diff.{format}") for format in ("json", "md", "html")]
    files: dict[Path, str] = {}
    for format, path in asked:
        if path and files.setdefault(path, format) != format:
            where = "stdout" if path == _STDOUT else path
            raise click.UsageError(f"two formats would be written to {where}; give each a file of its own")
    printed = files.pop(_STDOUT, None)
    options["cli"] = DEFAULT_CLI if cli is None else cli
    options["budget"] = find_config().settings.audit.budget if budget is None else budget
    try:
        with diff_progress() as show:
            result = api.diff(old, new, on_progress=show, on_warning=warn, **options)
    except DiffInterrupted as interruption:
        result = interruption.partial

    if printed:
        click.echo(_document(result, printed), nl=False)
    else:
        echo(diff_report(result, width(), verbose=verbose))
    for path, format in files.items():
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, _document(result, format))
        echo(printable(f"Wrote {display_path(path)}"), err=bool(printed))
    sys.exit(0 if warn_only and not result.is_partial else result.exit_status)


def _document(result: Diff, format: str) -> bytes:
    from dryrig.reports.diff.json_report import diff_json

    if format == "json":
        return f"{json.dumps(diff_json(result), indent=2, default=str)}\n".encode()
    from dryrig.reports.diff.html import diff_html
    from dryrig.reports.diff.markdown import diff_markdown

    return (diff_markdown if format == "md" else diff_html)(result).encode()
