"""`dryrig demo`."""

from __future__ import annotations

import itertools
import shlex
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import click

from dryrig.cli.console import say, width


@click.command()
def demo() -> None:
    """Audit and test a bundled plugin, and replay a bundled pipeline.

    Each has a planted fault. It needs no key, network or sandbox, and exits with 0 when every verdict is as expected.

    \b
    Example:
      dryrig demo
    """
    from dryrig.files.documents import display_path

    columns, numbers = min(width(), 80), itertools.count(1)
    if not all([_audit(next(numbers), columns), *_plugin(numbers, columns), *_pipeline(numbers, columns)]):
        say(["", click.style("A verdict is not the expected one. Run `dryrig doctor`.", fg="red", bold=True)])
        sys.exit(1)
    say(["", click.style("As expected: dryrig caught the lost context and the lost cards.", fg="green", bold=True)])
    if not shutil.which("dryrig") and (activate := Path(sys.prefix, "bin/activate")).exists():
        say(f"To put dryrig on PATH: . {shlex.quote(display_path(activate))}")
    say("Next, in your own plugin's folder: dryrig audit")
    say("To try the pipeline's other faults: python -m dryrig.demo.pipeline --help")


def _audit(number: int, columns: int) -> bool:
    from dryrig.demo.audit_demo import audit_the_plugin, went_as_expected
    from dryrig.reports.audit_terminal import audit_report

    say("The bundled plugin has two hooks. Both fire, and the CLI reports no error.")
    _heading(number, "dryrig audit finds the broken one, with no test written")
    result = audit_the_plugin()
    say(audit_report(result, columns))
    return went_as_expected(result)


def _plugin(numbers: Iterator[int], columns: int) -> Iterator[bool]:
    """Shows each scene, and yields whether its verdicts were the expected ones."""
    from dryrig.demo.plugin_demo import scenes, why_no_agent
    from dryrig.reports.terminal import case_lines, wrapped
    from dryrig.runner.runner import run_case

    say(["", "The same plugin, under tests that its author might write:"])
    if reason := why_no_agent():
        say(wrapped(f"Only the hook level runs, without the real CLI: {reason}.", columns))
    for scene in scenes(with_agent=not reason):
        _heading(next(numbers), scene.title)
        for case in scene.cases:
            result = run_case(case)
            say(case_lines(result, columns, show_rerun=False))
            yield scene.went_as_expected(result)


def _pipeline(numbers: Iterator[int], columns: int) -> Iterator[bool]:
    from dryrig.demo.replay_demo import replays
    from dryrig.reports import phrases
    from dryrig.reports.terminal import case_lines, wrapped

    for replay in replays():
        _heading(next(numbers), replay.title)
        for case in replay.shown:
            say(case_lines(case, columns, show_rerun=False))
        say(f"In all, {phrases.tally(replay.result)}. Latency: {phrases.ranks(replay.result.latency_ms)}.")
        alike: dict[str, list[str]] = {}
        for dimension, counts in replay.result.dimensions.items():
            verdict = next(word for word in ("fail", "error", "inconclusive", "skipped", *counts) if counts.get(word))
            alike.setdefault(verdict, []).append(dimension)
        for verdict, dimensions in sorted(alike.items()):
            say(wrapped(f"  {verdict}: {', '.join(dimensions)}", columns))
        yield replay.went_as_expected


def _heading(number: int, title: str) -> None:
    say(["", click.style(f"{number}. {title}", bold=True)])
