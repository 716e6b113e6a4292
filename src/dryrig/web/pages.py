"""The pages of `dryrig serve`. Each is made anew from the run folders and the store, on a worker thread."""

from __future__ import annotations

import functools
import tempfile
from typing import Any
from urllib.parse import quote

import jinja2
import markupsafe

from dryrig.config import Config
from dryrig.core.errors import DryrigError, InvalidInput
from dryrig.core.text import count, printable
from dryrig.files.documents import display_path
from dryrig.history.database import open_store
from dryrig.history.flaky import compare_with_history
from dryrig.history.queries import read_history, standing
from dryrig.reports import comparison as comparison_words
from dryrig.reports.html_report import html_chunks
from dryrig.reports.json_report import json_chunks
from dryrig.reports.phrases import PAST_TENSE, duration
from dryrig.runs.reader import SavedRun, open_named
from dryrig.runs.trends import History, RunEntry
from dryrig.web import charts
from dryrig.web.access import Refusal
from dryrig.web.capture import Capturer

_RUNS_A_PAGE, _MOST_LISTED, _MOST_CHANGES = 20, 50, 200


class Pages:
    def __init__(self, config: Config, capturer: Capturer | str) -> None:
        self._config, self._capturer = config, capturer
        self._templates = jinja2.Environment(
            loader=jinja2.PackageLoader("dryrig.web"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            finalize=_printable,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._templates.filters |= {
            "duration": duration,
            "counted": count,
            "when": lambda stamp: stamp[:19].replace("T", " "),
            "step": lambda text: quote(text, safe="", errors="replace"),
        }
        self._templates.globals |= {"project": config.root.name, "past_tense": PAST_TENSE}

    def overview(self, page: int, target: str | None) -> bytes:
        history, notes = self._history(target)
        runs = [run for run in standing(history.runs) if history.is_on_target(run)]
        start = (page - 1) * _RUNS_A_PAGE
        capturer = self._capturer
        return self._render(
            "overview.html",
            history=history,
            notes=[*notes, *history.notes[:_MOST_LISTED]],
            latest=runs[-1] if runs else None,
            runs=history.runs[::-1][start : start + _RUNS_A_PAGE],
            page=page,
            has_older=start + _RUNS_A_PAGE < len(history.runs),
            previous=_baselines([run for run in runs if run.run_dir]),
            openable=[run.id for run in reversed(history.runs) if run.run_dir],
            charts=charts.trend_charts(history.trends),
            geometry=charts,
            most=_MOST_LISTED,
            no_pipeline=capturer if isinstance(capturer, str) else "",
            host="" if isinstance(capturer, str) else capturer.redactor.text(capturer.pipeline.host),
            folder="" if isinstance(capturer, str) else display_path(capturer.folder),
        )

    def report(self, name: str) -> bytes:
        run = self._open(name)
        return b"".join(
            html_chunks(run.result, json_chunks(run.result), run.lines(), home="/", partial=run.scope.partial)
        )

    def comparison(self, before: str, after: str) -> bytes:
        old, new = self._open(before), self._open(after)
        changes = compare_with_history(old, new, self._config)
        return self._render("comparison.html", changes=changes, words=comparison_words, most=_MOST_CHANGES)

    def problem(self, message: str) -> bytes:
        return self._render("problem.html", message=message)

    def _open(self, name: str) -> SavedRun:
        try:
            return open_named(name, self._config.root)
        except InvalidInput as error:
            raise Refusal(404, str(error)) from None

    def _history(self, target: str | None) -> tuple[History, list[str]]:
        """With the store down, the run folders are indexed in a scratch one."""
        try:
            return read_history(open_store(self._config), self._config.root, target=target), []
        except DryrigError as error:
            scratch = open_store(self._config, f"sqlite:///{self._scratch.name}/store.sqlite")
            note = f"Only this project's run folders are shown: {error}"
            return read_history(scratch, self._config.root, target=target), [note]

    @functools.cached_property
    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="dryrig-serve-")

    def close(self) -> None:
        if "_scratch" in vars(self):
            self._scratch.cleanup()

    def _render(self, template: str, **values: Any) -> bytes:
        return self._templates.get_template(template).render(values).encode()


def _baselines(runs: list[RunEntry]) -> dict[str, str]:
    """For each run, the one to compare it with: the last finished one that was as wide, or else the one before."""
    found = {}
    for position, run in enumerate(runs[1:], start=1):
        earlier = (runs[index] for index in reversed(range(position)))
        wide = (
            other
            for other in earlier
            if other.finished and other.scope and run.scope
            if other.scope == run.scope or other.scope.covers(run.scope)
        )
        found[run.id] = next(wide, runs[position - 1]).id
    return found


def _printable(value: Any) -> Any:
    return printable(value) if isinstance(value, str) and not isinstance(value, markupsafe.Markup) else value
