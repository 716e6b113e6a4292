"""The `dryrig audit` command."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from dryrig.cli.console import echo, warn, width

_PROGRESS_INTERVAL = 10


@click.command()
@click.argument("source", default=".")
@click.option("--static", is_flag=True, help="Only read the files. Needs neither bubblewrap nor the agent's CLI.")
@click.option(
    "--cli",
    metavar="NAME[,NAME]",
    help="The agent CLI to audit for: claude (the default) or codex. With both, also report what works in only one.",
)
@click.option(
    "--strict", is_flag=True, help="Exit with 1 on a warning too, and with 3 if a component was not exercised."
)
@click.option(
    "--ignore",
    multiple=True,
    metavar="CODE[:PATH]",
    help="Leave out findings with this code, everywhere or under a path or glob. May be repeated.",
)
@click.option("-v", "--verbose", is_flag=True, help="List every component and finding, with the evidence of notes.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON document.")
@click.option(
    "--sarif",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    metavar="FILE",
    help="Write SARIF 2.1.0 to this file, or with - to stdout.",
)
@click.option("--github", is_flag=True, help="Also print errors and warnings as annotations for GitHub Actions.")
@click.option(
    "--write-cases",
    is_flag=False,
    flag_value="tests",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="[DIR]",
    help="Save what the audit saw as test cases, in a new file in DIR.  [default: tests]",
)
@click.option(
    "--plugin",
    "only",
    multiple=True,
    metavar="NAME",
    help="Audit only the plugins of a marketplace that match this name or glob. May be repeated.",
)
@click.option(
    "--fetch",
    is_flag=True,
    help="Also audit a marketplace's remote plugins, if a commit or an exact npm version pins them.",
)
@click.option(
    "--concurrency",
    type=click.IntRange(1, 256),
    metavar="N",
    help="How many runs to start at once.  [default: twice the cores, at most 8]",
)
@click.option(
    "--no-sandbox",
    is_flag=True,
    help="Run the audited code without the sandbox, with your files and network. Only for code that you trust.",
)
def audit(
    source: str,
    static: bool,
    cli: str | None,
    strict: bool,
    ignore: tuple[str, ...],
    verbose: bool,
    as_json: bool,
    sarif: Path | None,
    github: bool,
    write_cases: Path | None,
    no_sandbox: bool,
    **options: Any,
) -> None:
    """Find what is silently broken in a plugin, project or marketplace.

    SOURCE is a folder (by default this one), npm:NAME@VERSION or git+URL@COMMIT. No test and no key is needed.

    \b
    Example:
      dryrig audit my-plugin
      dryrig audit my-plugin --cli claude,codex
      dryrig audit . --strict --sarif audit.sarif

    Exit status: 0 no error; 1 an error; 2 bad usage; 3 undecided, as when a guard cannot start here.
    """
    # Imported here to keep `--help` fast.
    from dryrig.agents.registry import DEFAULT_CLI
    from dryrig.audit import api
    from dryrig.config import find_config
    from dryrig.core.text import count, printable
    from dryrig.files.documents import display_path
    from dryrig.files.storage import write_atomically, writing
    from dryrig.reports.audit.formats import audit_json, audit_sarif, github_annotations
    from dryrig.reports.audit.terminal import audit_report

    prints_sarif = str(sarif) == "-"
    if as_json and prints_sarif:
        raise click.UsageError("--json and --sarif - would both print to stdout; give --sarif a file")
    if static and write_cases:
        raise click.UsageError("--static runs nothing for --write-cases to save; `dryrig init` writes starter cases")
    result = api.audit(
        source,
        static=static,
        ignore=[*find_config().settings.audit.ignore, *(code for listed in ignore for code in listed.split(","))],
        for_cases=bool(write_cases),
        cli=DEFAULT_CLI if cli is None else cli,
        sandbox=False if no_sandbox else "auto",
        on_progress=_progress_printer(),
        on_warning=warn,
        **options,
    )

    machine_readable = as_json or prints_sarif
    if machine_readable:
        document = audit_json if as_json else audit_sarif
        click.echo(json.dumps(document(result, strict=strict), indent=2))
    else:
        echo(audit_report(result, width() if sys.stdout.isatty() else 80, verbose=verbose, strict=strict))
    if github and (annotations := list(github_annotations(result, strict=strict))):
        echo(annotations, err=machine_readable)
    if sarif and not prints_sarif:
        with writing(sarif):
            sarif.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(sarif, json.dumps(audit_sarif(result, strict=strict), indent=2).encode())
        echo(printable(f"Wrote {display_path(sarif)}"), err=machine_readable)
    if write_cases:
        from dryrig.audit import saved_cases

        written = saved_cases.write_cases(result, write_cases, warn)
        for path, number in written:
            echo(printable(f"Wrote {count(number, 'case')} to {display_path(path)}"), err=machine_readable)
        if not written:
            warn("no cases were written, since the audit saw nothing that a case could repeat")
    sys.exit(result.exit_status(strict=strict))


def _progress_printer() -> Callable[[int, int], None]:
    """Return a callback that shows progress: in place on a terminal, and otherwise every few seconds."""
    last = time.monotonic()

    def show(done: int, total: int) -> None:
        nonlocal last
        if sys.stderr.isatty():
            click.echo(f"\r\x1b[K{done}/{total} plugins" if done < total else "\r\x1b[K", err=True, nl=False)
        elif done < total and time.monotonic() - last >= _PROGRESS_INTERVAL:
            last = time.monotonic()
            echo(f"{done}/{total} plugins", err=True)

    return show
