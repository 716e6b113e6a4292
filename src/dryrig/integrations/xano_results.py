"""A row for each case of a run, in a Xano table."""

from __future__ import annotations

from dryrig.core.text import printable, shorten
from dryrig.http.service import ServiceError
from dryrig.integrations.content import Content
from dryrig.integrations.xano import XanoRow, XanoTable

_TRIES = 3
# A resumed run changes these. Xano may give back the other numbers rounded, and nothing as 0.
_TELLING = ("outcome", "trials", "passed_trials")


def result_rows(content: Content) -> list[XanoRow]:
    return [
        {
            "run": content.run_name,
            "case_id": printable(case.id),
            "started_at": content.run.started_at,
            "commit": content.commit,
            "kind": case.kind,
            "outcome": case.outcome,
            "trials": case.trials,
            "passed_trials": case.passed_trials,
            "class_expected": printable(shorten(next(iter(case.expected_classes), ""))),
            "class_observed": printable(shorten(next(iter(case.classes), ""))),
            "latency_ms_p50": case.latency_ms.get("p50"),
            "latency_ms_p95": case.latency_ms.get("p95"),
            "cost_usd": case.cost_usd,
            "message": printable(
                shorten("; ".join(f"{check.name}: {check.observed or check.cause}" for check in case.unmet), 500)
            ),
        }
        for case in content.run.cases
    ]


def put_results(table: XanoTable, run: str, rows: list[XanoRow]) -> str:
    """Xano has no upsert, so only what a search does not find is added. Returns what was done."""
    saved = _saved(table, run)
    stale = [row for row in rows if (old := saved.get(_key(row))) and any(old.get(key) != row[key] for key in _TELLING)]
    for row in stale:
        table.update(saved[_key(row)], row)
    missing = new = [row for row in rows if _key(row) not in saved]
    for tries_left in reversed(range(_TRIES)):
        try:
            table.add(missing)
            break
        except ServiceError as error:
            if not error.may_have_happened or not tries_left:
                raise
        saved = _saved(table, run)
        missing = [row for row in missing if _key(row) not in saved]
    if new and (lost := set(map(_key, new)) - _saved(table, run).keys()):
        raise ServiceError(f"{table.name} took {len(new):,} rows, but a search does not find {len(lost):,} of them")
    return f"{len(new):,} added, {len(stale):,} updated, {len(rows) - len(new) - len(stale):,} there already"


def _saved(table: XanoTable, run: str) -> dict[str, XanoRow]:
    return {_key(row): row for row in table.rows_with("run", run)}


def _key(row: XanoRow) -> str:
    """A text column of Xano trims its values unless told not to."""
    return str(row.get("case_id")).strip()
