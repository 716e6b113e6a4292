"""The HTML report's page.

The page is a fixed shell. The run's JSON is streamed into it as data, and the scripts in `assets/` render only what
the reader opens, so the page is cheap to write however large the run is.
"""

from __future__ import annotations

import base64
import hashlib
import html
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from dryrig.core.text import printable
from dryrig.reports import phrases
from dryrig.reports.html.queries import TrialPreview
from dryrig.runs.results import RunResult

# The bytes of traces that the page holds, for cases that passed (True) and for the others.
TRACE_BUDGET = {True: 8 * 2**20, False: 24 * 2**20}
# Each case keeps this many trials that passed, and as many that did not.
MAX_TRIALS = 100

_MAX_UNCONDENSED_BYTES = 32 * 2**10
_MAX_NOSCRIPT_CASES = 50


def read_assets(*names: str) -> str:
    """Return the concatenated text of files in `assets/`."""
    return "".join((Path(__file__).parent / "assets" / name).read_text(encoding="utf-8") for name in names)


def style_and_script() -> tuple[str, str]:
    """Return the report's inline CSS and JavaScript."""
    return read_assets("theme.css", "report.css"), read_assets("dom.js", "timeline.js", "figures.js", "report.js")


def csp_hash(source: str) -> str:
    """Return the Content-Security-Policy source expression that allows an inline style or script."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def html_chunks(
    run: RunResult, document: Iterable[bytes], trials: Iterable[bytes], *, home: str = "", partial: str = ""
) -> Iterator[bytes]:
    """Yield the page in pieces.

    Args:
        run: The run to report.
        document: The run's JSON document, in pieces.
        trials: The JSON of each saved trial.
        home: The URL of a page to link back to.
        partial: The options that limited the run to a part of the suite.
    """
    style, script = style_and_script()
    tally = phrases.tally(run) + (" (partial)" if partial else "")
    policy = (
        f"default-src 'none'; style-src {csp_hash(style)}; script-src {csp_hash(script)}; img-src data:; "
        "base-uri 'none'; form-action 'none'"
    )
    yield (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">\n'
        f"<title>dryrig: {tally}</title>\n<style>{style}</style></head>\n"
        f'<body><main id="report">{_noscript_body(run, tally)}</main>\n<script type="application/json" id="run">'
    ).encode()
    yield from map(_escape_json, document)
    yield b'</script>\n<script type="application/x-ndjson" id="trials">'
    selector = _TrialSelector(run)
    yield from map(_escape_json, selector.select(trials))
    about = {
        "name": printable(Path(run.run_dir).name),
        "home": home,
        "tally": tally,
        "queries": selector.queries,
        "cost": phrases.cost_parts(run),
        "notes": [*phrases.partial_notes(partial), *phrases.run_notes(run), *selector.notes()],
    }
    yield b'</script>\n<script type="application/json" id="about">' + _escape_json(msgspec.json.encode(about))
    yield f"</script>\n<script>{script}</script></body></html>\n".encode()


class _TrialSelector:
    """Selects the trials that fit in the page, and collects every case's queries for the search box."""

    def __init__(self, run: RunResult) -> None:
        self.queries: dict[str, list[str]] = {}
        self._cases = {case.id: case for case in run.cases}
        self._omitted: Counter[bool] = Counter()

    def select(self, trials: Iterable[bytes]) -> Iterator[bytes]:
        """Yield a line of JSON for each trial that is within the limits."""
        budget = dict(TRACE_BUDGET)
        seen: Counter[tuple[str, bool]] = Counter()
        for line in trials:
            trial = msgspec.json.decode(line, type=TrialPreview)
            case = self._cases.get(trial.result.case)
            if case is None:
                continue
            self._collect_queries(trial)
            case_passed = case.outcome == "pass"
            group = (case.id, trial.result.outcome == "pass")
            seen[group] += 1
            if seen[group] > MAX_TRIALS or budget[case_passed] <= 0:
                self._omitted[case_passed] += 1
                continue
            if case.kind != "pipeline" or len(line) > _MAX_UNCONDENSED_BYTES:
                # Kept off the start-up path of a replay, whose small traces are embedded as they are.
                from dryrig.reports.html.traces import condense_trial

                line = condense_trial(line)
            budget[case_passed] -= len(line)
            yield line.removesuffix(b"\n") + b"\n"

    def _collect_queries(self, trial: TrialPreview) -> None:
        case_id, prompt = trial.result.case, trial.result.prompt
        if case_id not in self.queries:
            if queries := trial.queries():
                self.queries[case_id] = queries
        elif prompt and prompt not in self.queries[case_id]:
            self.queries[case_id].append(prompt)

    def notes(self) -> list[str]:
        """Return a note about the omitted traces, if there are any."""
        if not self._omitted:
            return []
        return [
            f"To keep this file small, it omits some traces: {self._omitted[True]:,} of cases that passed, and "
            f"{self._omitted[False]:,} of the others. Every case's checks are here, and every trace is in the run "
            "folder's trials.jsonl."
        ]


def _noscript_body(run: RunResult, tally: str) -> str:
    """Return the content that shows where scripts are blocked, as in some CI servers' artifact viewers."""
    unmet = sorted((case for case in run.cases if case.outcome != "pass"), key=lambda case: case.outcome == "skipped")
    sections = (
        f"<h2>{case.outcome}: {html.escape(printable(case.id))}</h2><pre>{html.escape(phrases.explanation(case))}</pre>"
        for case in unmet[:_MAX_NOSCRIPT_CASES]
    )
    return (
        f"<h1>dryrig: {tally}</h1><p>Without JavaScript, this page shows only the first "
        f"{_MAX_NOSCRIPT_CASES} cases that did not pass.</p>{''.join(sections)}"
    )


def _escape_json(json: bytes) -> bytes:
    """Escape `<`, so that no text can close the script element. In JSON it occurs only inside strings."""
    return json.replace(b"<", b"\\u003c")
