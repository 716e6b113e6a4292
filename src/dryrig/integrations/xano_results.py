"""Publishing a run to a Xano table, with a row for each case."""

from __future__ import annotations

import json

from dryrig.core.errors import InvalidInput
from dryrig.core.text import count, printable, shorten
from dryrig.http.service import ServiceError
from dryrig.integrations.publication import Delivery, Publication
from dryrig.integrations.xano import XanoRow, XanoTable
from dryrig.runs.results import CaseResult

_TRIES = 3
# A resumed run changes these. The other numbers are not compared, as Xano may round them or return null as 0.
_COMPARED = ("outcome", "trials", "passed_trials")


def publish_to_xano(publication: Publication) -> Delivery:
    """Add or update the rows of the run. Xano has no upsert, so this searches first."""
    settings = publication.config.settings.xano
    if not settings or not settings.results_table:
        raise InvalidInput("set url, workspace and results_table under [xano] in dryrig.toml")
    rows = publication.redactor.clean([_row(publication, case) for case in publication.run.cases])
    if publication.dry_run:
        preview = "\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
        return Delivery("dry run", f"would put {count(len(rows), 'row')} in table {settings.results_table}", preview)
    table = XanoTable(publication.config, settings.results_table)

    def saved_rows() -> dict[str, XanoRow]:
        return {_key(row): row for row in table.rows_with("run", publication.run_name)}

    saved = saved_rows()
    new = [row for row in rows if _key(row) not in saved]
    stale = [row for row in rows if any(saved.get(_key(row), row).get(name) != row[name] for name in _COMPARED)]
    for row in stale:
        table.update(saved[_key(row)], row)
    for tries_left in reversed(range(_TRIES)):
        try:
            table.add([row for row in new if _key(row) not in saved])
            break
        except ServiceError as error:
            if not error.may_have_happened or not tries_left:
                raise
        saved |= saved_rows()
    if new and (lost := set(map(_key, new)) - saved_rows().keys()):
        raise ServiceError(f"{table.name} accepted {len(new):,} rows, but a search does not find {len(lost):,} of them")
    unchanged = len(rows) - len(new) - len(stale)
    return Delivery("sent", f"{table.name}: {len(new):,} added, {len(stale):,} updated, {unchanged:,} there already")


def _row(publication: Publication, case: CaseResult) -> XanoRow:
    causes = "; ".join(f"{check.name}: {check.observed or check.cause}" for check in case.unmet)
    return {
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
        "message": printable(shorten(causes, 500)),
    }


def _key(row: XanoRow) -> str:
    """Return the row's case id, trimmed as a Xano text column trims it by default."""
    return str(row.get("case_id")).strip()
