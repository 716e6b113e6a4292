"""`dryrig audit`."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import click

from dryrig.cli.console import say, warn, width

_QUIET_SECONDS = 10


@click.command()
@click.argument("source", default=".")
@click.option("--static", is_flag=True, help="Only read the files. Needs neither bubblewrap nor the agent's CLI.")
@click.option("--cli", metavar="NAME[,NAME]", help="The agent CLI to audit for. With two, also what one of them loses.")
@click.option("--strict", is_flag=True, help="Exit with 1 on a warning too, and with 3 if a part was not exercised.")
@click.option("--ignore", multiple=True, metavar="CODE[:PATH]", help="Leave out these findings. May be repeated.")
@click.option("-v", "--verbose", is_flag=True, help="List every component and finding.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON document.")
@click.option(
    "--sarif",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    metavar="FILE",
    help="Write SARIF here, or with - to stdout.",
)
@click.option("--github", is_flag=True, help="Also print annotations for GitHub Actions.")
@click.option(
    "--write-cases",
    is_flag=False,
    flag_value="tests",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="[DIR]",
    help="Save the probes as cases, in new files.  [default: tests]",
)
@click.option("--plugin", "only", multiple=True, metavar="NAME", help="Only this plugin of a marketplace.")
@click.option("--fetch", is_flag=True, help="Also fetch a marketplace's remote plugins, where they are pinned.")
@click.option("--concurrency", type=click.IntRange(1, 256), metavar="N", help="Runs at once.")
@click.option("--no-sandbox", is_flag=True, help="Run the audited code unconfined. Only for code that you trust.")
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
    only: tuple[str, ...],
    fetch: bool,
    concurrency: int | None,
    no_sandbox: bool,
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
    from dryrig.agents.registry import DEFAULT_CLI
    from dryrig.audit import marketplace, saved_cases
    from dryrig.config import find_config
    from dryrig.core.text import count, printable
    from dryrig.files.documents import display_path
    from dryrig.files.storage import write_whole, writing
    from dryrig.reports.audit_formats import audit_json, github_annotations
    from dryrig.reports.audit_sarif import audit_sarif
    from dryrig.reports.audit_terminal import audit_report

    prints_sarif = str(sarif) == "-"
    if as_json and prints_sarif:
        raise click.UsageError("--json and --sarif - would both print to stdout; give --sarif a file")
    if static and write_cases:
        raise click.UsageError("--static makes no probes for --write-cases to save; `dryrig init` writes starter cases")
    result = marketplace.audit(
        source,
        static=static,
        ignore=[*find_config().settings.audit.ignore, *(code for listed in ignore for code in listed.split(","))],
        only=only,
        fetch=fetch,
        for_cases=bool(write_cases),
        cli=DEFAULT_CLI if cli is None else cli,
        sandbox=False if no_sandbox else "auto",
        concurrency=concurrency,
        on_progress=_progress(),
        on_warning=warn,
    )

    for_a_program = as_json or prints_sarif
    if for_a_program:
        document = audit_json if as_json else audit_sarif
        click.echo(json.dumps(document(result, strict=strict), indent=2))
    else:
        say(audit_report(result, width() if sys.stdout.isatty() else 80, verbose=verbose, strict=strict))
    for line in github_annotations(result, strict=strict) if github else ():
        say(line, err=for_a_program)
    if sarif and not prints_sarif:
        with writing(sarif):
            sarif.parent.mkdir(parents=True, exist_ok=True)
        write_whole(sarif, json.dumps(audit_sarif(result, strict=strict), indent=2).encode())
        say(printable(f"Wrote {display_path(sarif)}"), err=for_a_program)
    if write_cases:
        written = saved_cases.write_cases(result, write_cases, warn)
        for path, number in written:
            say(printable(f"Wrote {count(number, 'case')} to {display_path(path)}"), err=for_a_program)
        if not written:
            warn("no cases were written, since there is no probe that a case could repeat")
    sys.exit(result.exit_status(strict=strict))


def _progress() -> Callable[[int, int], None]:
    last = time.monotonic()

    def show(done: int, total: int) -> None:
        nonlocal last
        if sys.stderr.isatty():
            click.echo(f"\r\x1b[K{done}/{total} plugins" if done < total else "\r\x1b[K", err=True, nl=False)
        elif done < total and time.monotonic() - last >= _QUIET_SECONDS:
            last = time.monotonic()
            say(f"{done}/{total} plugins", err=True)

    return show
