"""The HTML report's page.

The page is a fixed shell. The run's JSON is streamed into it as data, and the scripts in `assets/` render only what
the reader opens, so the page is cheap to write however large the run is.
"""

from __future__ import annotations

import base64
import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from dryrig.core.text import printable, shorten
from dryrig.reports import phrases
from dryrig.runs.results import RunResult

# The bytes of traces that the page holds, for cases that passed (True) and for the others.
TRACE_BUDGET = {True: 8 * 2**20, False: 24 * 2**20}
# Each case keeps this many trials that passed, and as many that did not.
MAX_TRIALS = 100

_ASSETS = Path(__file__).with_name("assets")
_MAX_UNCONDENSED_BYTES = 32 * 2**10
_MAX_NOSCRIPT_CASES = 50
_MAX_QUERIES = 20
_MAX_QUERY_LENGTH = 2000
# In a request body that was built from a template, these keys hold no text from the user.
_METADATA_KEYS = ("role", "type", "model", "thread_id", "user_id")


class _ResultPreview(msgspec.Struct, gc=False):
    case: str
    outcome: str
    prompt: str = ""


class _EventPreview(msgspec.Struct, gc=False):
    type: str = ""
    text: str | None = None
    body: Any = None


class _TracePreview(msgspec.Struct, gc=False):
    events: tuple[_EventPreview, ...] = ()


class _TrialPreview(msgspec.Struct, gc=False):
    """The few fields of a saved trial that decide whether it is embedded, and that the search box needs."""

    result: _ResultPreview
    trace: _TracePreview | None = None


def read_assets(*names: str, folder: Path = _ASSETS) -> str:
    """Return the concatenated text of the files."""
    return "".join((folder / name).read_text(encoding="utf-8") for name in names)


def style_and_script() -> tuple[str, str]:
    """Return the report's inline CSS and JavaScript."""
    return read_assets("theme.css", "report.css"), read_assets("dom.js", "timeline.js", "figures.js", "report.js")


def csp_hash(source: str) -> str:
    """Return the Content-Security-Policy source expression that allows an inline style or script."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def html_chunks(
    run: RunResult, document: Iterable[bytes], trials: Iterable[bytes], *, home: str = "", partial: str = ""
) -> Iterator[bytes]:
    """Yield the page, given the run's JSON document and the JSON of each trial. `home` is a URL to link back to."""
    style, script = style_and_script()
    tally = phrases.tally(run) + (" (partial)" if partial else "")
    body = _noscript_body(run, tally)
    if run.coverage:
        from dryrig.reports.html.coverage import coverage_section
        from dryrig.runs.coverage import saved_sources

        body += coverage_section(run.coverage, saved_sources(Path(run.run_dir)))
    yield f'{_page_start(tally, body, style, script)}<script type="application/json" id="run">'.encode()
    yield from map(_escape_json, document)
    yield b'</script>\n<script type="application/x-ndjson" id="trials">'
    notes = phrases.run_notes(run, partial)
    queries: dict[str, list[str]] = {}
    yield from map(_escape_json, _select_trials(run, trials, queries, notes))
    name, cost = printable(Path(run.run_dir).name), phrases.cost_parts(run)
    about = {"name": name, "home": home, "tally": tally, "queries": queries, "cost": cost, "notes": notes}
    yield b'</script>\n<script type="application/json" id="about">' + _escape_json(msgspec.json.encode(about))
    yield f"</script>\n<script>{script}</script></body></html>\n".encode()


def static_page(title: str, body: str) -> bytes:
    """Return a page in the report's style that runs no script. Both arguments are HTML."""
    return f"{_page_start(title, body, style_and_script()[0], '')}</body></html>\n".encode()


def _page_start(title: str, body: str, style: str, script: str) -> str:
    policy = (
        f"default-src 'none'; style-src {csp_hash(style)}; script-src {csp_hash(script)}; img-src data:; "
        "base-uri 'none'; form-action 'none'"
    )
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">\n'
        f"<title>dryrig: {title}</title>\n<style>{style}</style></head>\n"
        f'<body><main id="report">{body}</main>\n'
    )


def _select_trials(
    run: RunResult, trials: Iterable[bytes], queries: dict[str, list[str]], notes: list[str]
) -> Iterator[bytes]:
    """Yield a line for each trial that fits. Every case's queries go into `queries`, and any omission into `notes`."""
    cases = {case.id: case for case in run.cases}
    budget, omitted = dict(TRACE_BUDGET), {True: 0, False: 0}
    seen: defaultdict[tuple[str, bool], int] = defaultdict(int)
    decoder = msgspec.json.Decoder(_TrialPreview)
    for line in trials:
        try:
            trial = decoder.decode(line)
        except msgspec.ValidationError:
            # The trace is damaged, or is from a newer dryrig. The trial's result is still shown.
            result = msgspec.json.decode(line, type=dict[str, msgspec.Raw])["result"]
            trial = _TrialPreview(msgspec.json.decode(result, type=_ResultPreview))
        if not (case := cases.get(trial.result.case)):
            continue
        if not queries.get(case.id):
            queries[case.id] = _queries(trial.trace) if trial.trace else []
        elif trial.result.prompt and trial.result.prompt not in queries[case.id]:
            queries[case.id].append(trial.result.prompt)

        passed, group = case.outcome == "pass", (case.id, trial.result.outcome == "pass")
        seen[group] += 1
        if seen[group] > MAX_TRIALS or budget[passed] <= 0:
            omitted[passed] += 1
            continue
        if case.kind != "pipeline" or len(line) > _MAX_UNCONDENSED_BYTES:
            # Kept off the start-up path of a replay, whose small traces are embedded as they are.
            from dryrig.reports.html.traces import condense_trial

            line = condense_trial(line)
        budget[passed] -= len(line)
        yield line if line.endswith(b"\n") else line + b"\n"
    if any(omitted.values()):
        notes.append(
            f"To keep this file small, it omits some traces: {omitted[True]:,} of cases that passed, and "
            f"{omitted[False]:,} of the others. Every case's checks are here, and every trace is in the run "
            "folder's trials.jsonl."
        )


def _queries(trace: _TracePreview) -> list[str]:
    """Return an agent's prompts, or the texts sent to a pipeline."""
    texts: list[str] = []
    for event in trace.events:
        if event.type == "exchange":
            texts += _user_texts(event.body)
        elif event.type == "prompt" and event.text:
            texts.append(event.text)
    return [shorten(text, _MAX_QUERY_LENGTH) for text in texts[-_MAX_QUERIES:]]


def _user_texts(value: Any) -> list[str]:
    if isinstance(value, dict):
        if isinstance(value.get("query"), str):
            return [value["query"]]
        value = [item for key, item in value.items() if key not in _METADATA_KEYS]
    if isinstance(value, list):
        return [text for item in value for text in _user_texts(item)]
    return [value] if isinstance(value, str) else []


def _noscript_body(run: RunResult, tally: str) -> str:
    """Return the content that shows where scripts are blocked, as in some CI servers' artifact viewers."""
    escape = phrases.escape_markup
    sections = "".join(
        f"<h2>{case.outcome}: {escape(case.id)}</h2><pre>{escape(phrases.explanation(case))}</pre>"
        for case in phrases.unmet_cases(run)[:_MAX_NOSCRIPT_CASES]
    )
    notice = f"Without JavaScript, this page shows only the first {_MAX_NOSCRIPT_CASES} cases that did not pass."
    return f"<h1>dryrig: {tally}</h1><p>{notice}</p>{sections}"


def _escape_json(json: bytes) -> bytes:
    """Escape `<`, so that no text can close the script element. In JSON it occurs only inside strings."""
    return json.replace(b"<", b"\\u003c") if b"<" in json else json
