"""The results of `dryrig mutate`, for the terminal and as JSON."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import click

from dryrig.core.text import count, printable, shorten
from dryrig.mutation.mutant import OUTCOMES, Mutant, MutantResult, MutationRun
from dryrig.reports.phrases import duration
from dryrig.reports.terminal import single_line, wrapped

_COLOURS = {"killed": "green", "survived": "red", "equivalent": "blue", "undecided": "yellow"}
_MAX_LEFT_OUT, _MAX_LINES = 10, 6


def mutant_list(mutants: Sequence[Mutant], total: int) -> Iterator[str]:
    yield from (single_line(f"{mutant.file}:{mutant.line}  {mutant.operator}  {mutant.change}") for mutant in mutants)
    yield ""
    files = count(len({mutant.path for mutant in mutants}), "file")
    yield f"{_share(len(mutants), total)} in {files}; nothing was run"


def mutation_report(run: MutationRun, width: int, *, verbose: bool = False) -> Iterator[str]:
    """Yield the lines of the report: each mutant that was not killed, the cases that were left out, and a summary."""
    shown_cases: dict[str, Mutant] = {}
    for outcome in ("killed", "equivalent", "undecided", "survived")[0 if verbose else 1 :]:
        results = [result for result in run.results if result.outcome == outcome]
        # With no case to run, every mutant has the same reason.
        for result in results if run.cases else ():
            yield from _result_lines(result, width, shown_cases)
        yield from [""] if results and run.cases else ()
    for name, reason in list(run.left_out.items())[: None if verbose else _MAX_LEFT_OUT]:
        yield from wrapped(single_line(f"note: the case {name} kills nothing, as it {shorten(reason, 400)}"), width)
    if not verbose and len(run.left_out) > _MAX_LEFT_OUT:
        yield f"note: {len(run.left_out) - _MAX_LEFT_OUT} more cases kill nothing; --verbose lists them"
    if not run.cases:
        yield "note: no case passes on a sandboxed copy, so no mutant could be tried"
    if run.interrupted:
        yield "note: interrupted, so these are only the mutants that were tried by then"
    parts = [f"{number} {outcome}" for outcome, number in run.counts.items() if number or outcome in OUTCOMES[:2]]
    score = "" if run.score is None else f"; {int(run.score * 100)}% killed"
    summary = f"{_share(len(run.results), run.total)}: {', '.join(parts)}{score}"
    colour = {0: "green", 1: "red"}.get(run.exit_status, "yellow")
    yield f"{click.style(summary, fg=colour, bold=True)} ({count(run.cases, 'case')}, {duration(run.duration_ms)})"


def _share(number: int, total: int) -> str:
    return count(total, "mutant") if number == total else f"{number:,} of {count(total, 'mutant')}"


def _result_lines(result: MutantResult, width: int, shown_cases: dict[str, Mutant]) -> Iterator[str]:
    mutant = result.mutant
    label = click.style(result.outcome.upper(), fg=_COLOURS[result.outcome], bold=True)
    yield f"{label} {single_line(f'{mutant.file}:{mutant.line}  {mutant.change}')}"
    reason = f"by {result.killed_by}: {result.reason}" if result.killed_by else result.reason
    for text in filter(None, (reason, result.difference)):
        first, *others = text.split("\n")
        yield from wrapped(f"  {single_line(shorten(first, 400))}", width)
        yield from (f"    {single_line(shorten(line, 110))}" for line in others[:_MAX_LINES])
        yield from ["    ..."] if others[_MAX_LINES:] else ()
    if result.case and (earlier := shown_cases.setdefault(result.case, mutant)) is not mutant:
        yield single_line(f"  The case above for {earlier.file}:{earlier.line} kills it too.")
    elif result.case:
        yield "  This case passes now, and kills it:"
        # It is never wrapped, so that it can be copied.
        yield textwrap.indent(printable(result.case.rstrip("\n")), "    ")


def tally(counts: Counter[str]) -> str:
    return ", ".join(f"{number} {outcome}" for outcome, number in sorted(counts.items()))


def list_json(mutants: Sequence[Mutant], total: int) -> dict[str, Any]:
    return {"format": 1, "summary": {"mutants": len(mutants), "total": total}, "mutants": list(map(_json, mutants))}


def mutation_json(run: MutationRun) -> dict[str, Any]:
    summary = {"mutants": len(run.results), "total": run.total, "score": run.score, "cases": run.cases}
    summary |= {"exit_status": run.exit_status, "duration_ms": round(run.duration_ms)}
    return {
        "format": 1,
        "interrupted": run.interrupted,
        "summary": {**run.counts, **summary},
        "mutants": [
            _json(result.mutant) | {name: value for name, value in vars(result).items() if name != "mutant"}
            for result in run.results
        ],
        "left_out": [{"case": name, "reason": reason} for name, reason in run.left_out.items()],
    }


def _json(mutant: Mutant) -> dict[str, Any]:
    place = {"file": mutant.file, "line": mutant.line, "column": mutant.column or None}
    return place | {"operator": mutant.operator, "change": mutant.change}
