"""`dryrig run`."""

from __future__ import annotations

import gc
import os
import sys
from pathlib import Path

import click

from dryrig.cli.console import warn
from dryrig.cli.finish import Ending, team_options
from dryrig.cli.options import run_options


def _import_aiohttp_without_certificates() -> None:
    """The import parses the system's certificates, which costs as much as a hundred calls.

    aiohttp keeps what it loaded, so a program that calls this command from its own process is left alone.
    """
    program = Path(sys.argv[0])
    if (program.parent.name if program.name == "__main__.py" else program.name) != "dryrig":
        return
    before = os.environ.get("SSL_CERT_FILE")
    os.environ["SSL_CERT_FILE"] = os.devnull
    try:
        import aiohttp  # noqa: F401
    finally:
        del os.environ["SSL_CERT_FILE"]
        if before is not None:
            os.environ["SSL_CERT_FILE"] = before


@click.command()
@run_options
@team_options
def run(
    paths: tuple[Path, ...],
    filters: tuple[str, ...],
    everything: bool,
    url: str | None,
    trials: int | None,
    concurrency: int | None,
    output: Path | None,
    as_json: bool,
    warn_only: bool,
    max_cost: float | None,
    resume: Path | None,
    shard: tuple[int, int] | None,
    dask: str | None,
    no_sandbox: bool,
    baseline: str | None,
    gate: str | None,
    store: str | None,
) -> None:
    """Run the cases in files and folders.

    With no PATH, it runs the `paths` of dryrig.toml, or else fixtures/, docs/fixtures/ and every *.dryrig.* file.

    \b
    Example:
      dryrig run tests/ --filter guard --output reports/
      dryrig run fixtures/ --url http://127.0.0.1:8000/dispatch --trials 5
      dryrig run --baseline latest --gate stable
    """
    # Imports and cases live to the end, so the collector would walk them again and again for nothing.
    gc.set_threshold(100_000)

    from dryrig.config import find_config
    from dryrig.reports.progress import progress
    from dryrig.runner.suite import Job
    from dryrig.runs.folder import RunFolder, Selection

    config = find_config()
    folder = RunFolder.open(resume) if resume else None
    earlier = folder.selection if folder else Selection()
    selection = Selection(
        paths=tuple(map(os.path.abspath, paths)) or (() if everything else earlier.paths),
        filters=filters or earlier.filters,
        trials=trials or earlier.trials,
        shard=shard or earlier.shard,
        url=earlier.url,
    )
    ending = Ending(config, baseline=baseline, gate=gate, store=store, warn_only=warn_only)
    job = Job(
        config,
        selection,
        url=url,
        max_cost=max_cost,
        output=output,
        resumed=folder,
        dask=dask,
        no_sandbox=no_sandbox,
        warn=warn,
    )
    if job.without_tls:
        _import_aiohttp_without_certificates()
    with progress(job.planned) as on_trial:
        result = job.execute(concurrency, on_trial)

    status = ending.conclude(result, job.write_reports, as_json=as_json)
    gc.freeze()
    if result.interrupted:
        raise KeyboardInterrupt
    sys.exit(status)
