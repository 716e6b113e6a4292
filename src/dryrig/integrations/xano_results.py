"""A run's results as rows of a Xano table, one for each case."""

from __future__ import annotations

from dryrig.core.text import printable, shorten
from dryrig.http.service import ServiceError
from dryrig.integrations.publication import Publication
from dryrig.integrations.xano import XanoRow, XanoTable

_TRIES = 3
# A resumed run changes these. The other numbers are not compared, as Xano may round them or return null as 0.
_COMPARED = ("outcome", "trials", "passed_trials")


def result_rows(publication: Publication) -> list[XanoRow]:
    """Return a row for each case."""
    return [
        {
            "run": publication.run_name,
            "case_id": printable(case.id),
            "started_at": publication.run.started_at,
            "commit": publication.commit,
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
        for case in publication.run.cases
    ]


def put_results(table: XanoTable, run: str, rows: list[XanoRow]) -> str:
    """Add or update the rows of a run, and return what was done. Xano has no upsert, so this searches first."""
    saved = _saved(table, run)
    stale = [
        row for row in rows if (old := saved.get(_key(row))) and any(old.get(key) != row[key] for key in _COMPARED)
    ]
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
        raise ServiceError(f"{table.name} accepted {len(new):,} rows, but a search does not find {len(lost):,} of them")
    return f"{len(new):,} added, {len(stale):,} updated, {len(rows) - len(new) - len(stale):,} there already"


def _saved(table: XanoTable, run: str) -> dict[str, XanoRow]:
    return {_key(row): row for row in table.rows_with("run", run)}


def _key(row: XanoRow) -> str:
    """Return the row's case id, trimmed as a Xano text column trims it by default."""
    return str(row.get("case_id")).strip()
