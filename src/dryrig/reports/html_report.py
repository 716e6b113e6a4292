"""A run as one HTML file that needs nothing else.

The page is a fixed shell. The run's JSON is streamed into it as data, and a script builds what is looked at, so that
writing it costs little however large the run is.
"""

from __future__ import annotations

import base64
import hashlib
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from dryrig.core.text import printable
from dryrig.reports import phrases
from dryrig.reports.html_queries import glance_at
from dryrig.runs.results import RunResult

# The room for traces, in bytes: of the cases that passed, and of the others.
ROOM = {True: 8 * 2**20, False: 24 * 2**20}
# For each case, of the trials that passed and of the others.
MOST_TRIALS = 100

_LARGEST_VERBATIM = 32 * 2**10
_MOST_PLAIN_FAILURES = 50


def asset(*names: str) -> str:
    return "".join((Path(__file__).parent / "assets" / name).read_text(encoding="utf-8") for name in names)


def report_sources() -> tuple[str, str]:
    """The report's style and its script."""
    return asset("theme.css", "report.css"), asset("dom.js", "timeline.js", "figures.js", "report.js")


def html_chunks(
    run: RunResult, document: Iterable[bytes], trials: Iterable[bytes], *, home: str = "", partial: str = ""
) -> Iterator[bytes]:
    """`document` is the run's JSON document, `trials` the JSON of each saved trial, and `home` a link back.

    `partial` holds the options with which the run took only a part of the suite.
    """
    style, script = report_sources()
    tally = phrases.tally(run) + (" (partial)" if partial else "")
    policy = (
        f"default-src 'none'; style-src {policy_hash(style)}; script-src {policy_hash(script)}; img-src data:; "
        "base-uri 'none'; form-action 'none'"
    )
    yield (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">\n'
        f"<title>dryrig: {tally}</title>\n<style>{style}</style></head>\n"
        f'<body><main id="report">{_plain(run, tally)}</main>\n<script type="application/json" id="run">'
    ).encode()
    yield from map(_inert, document)
    yield b'</script>\n<script type="application/x-ndjson" id="trials">'
    left_out: list[str] = []
    queries: dict[str, list[str]] = {}
    yield from map(_inert, _traces(run, trials, left_out, queries))
    about = {
        "name": printable(Path(run.run_dir).name),
        "home": home,
        "tally": tally,
        "queries": queries,
        "cost": phrases.cost(run),
        "notes": [*partial_note(partial), *phrases.run_notes(run), *left_out],
    }
    yield b'</script>\n<script type="application/json" id="about">' + _inert(msgspec.json.encode(about))
    yield f"</script>\n<script>{script}</script></body></html>\n".encode()


def partial_note(partial: str) -> list[str]:
    return [f"This run is partial: it took only the cases of {partial}"] if partial else []


def _traces(
    run: RunResult, trials: Iterable[bytes], notes: list[str], queries: dict[str, list[str]]
) -> Iterator[bytes]:
    """One line for each trial that there is room for. Adds what was left out to `notes`, and fills `queries`."""
    cases = {case.id: case for case in run.cases}
    room = dict(ROOM)
    seen: Counter[tuple[str, bool]] = Counter()
    cut: Counter[bool] = Counter()
    for line in trials:
        glance = glance_at(line)
        result = glance.result
        if (case := cases.get(result.case)) is None:
            continue
        if case.id not in queries:
            if found := glance.queries:
                queries[case.id] = found
        elif result.prompt and result.prompt not in queries[case.id]:
            queries[case.id].append(result.prompt)
        passed, is_surplus = case.outcome == "pass", False
        if case.trials > MOST_TRIALS:
            seen[alike := (case.id, result.outcome == "pass")] += 1
            is_surplus = seen[alike] > MOST_TRIALS
        if is_surplus or room[passed] <= 0:
            cut[passed] += 1
            continue
        if case.kind != "pipeline" or len(line) > _LARGEST_VERBATIM:
            from dryrig.reports.html_traces import condensed_trial

            line = condensed_trial(line)
        room[passed] -= len(line)
        yield line if line.endswith(b"\n") else line + b"\n"
    if cut:
        notes.append(
            f"To keep this file small, it leaves out traces: {cut[True]:,} of cases that passed, and {cut[False]:,} of "
            "the others. Every case's checks are here, and every trace is in the run folder's trials.jsonl."
        )


def _plain(run: RunResult, tally: str) -> str:
    """What is read where scripts are blocked, as they are in some CI servers' views of artifacts."""
    unmet = sorted((case for case in run.cases if case.outcome != "pass"), key=lambda case: case.outcome == "skipped")
    failures = (
        f"<h2>{case.outcome}: {_as_text(case.id)}</h2><pre>{_as_text(phrases.explanation(case))}</pre>"
        for case in itertools.islice(unmet, _MOST_PLAIN_FAILURES)
    )
    return (
        f"<h1>dryrig: {tally}</h1><p>Without scripts, this page shows only the first "
        f"{_MOST_PLAIN_FAILURES} cases that did not pass.</p>{''.join(failures)}"
    )


def _as_text(text: str) -> str:
    # Imported here, since its table of entities costs a run that passed as much as many fixtures.
    import html

    return html.escape(printable(text))


def _inert(json: bytes) -> bytes:
    """With no `<`, nothing can end a script element. In JSON it stands only in strings, where the escape is equal."""
    return json.replace(b"<", b"\\u003c")


def policy_hash(source: str) -> str:
    """How a Content-Security-Policy names an inline style or script."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
