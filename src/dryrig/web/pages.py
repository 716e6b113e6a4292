"""The pages of `dryrig serve`. Each request renders one from the run folders and the store, on a worker thread."""

from __future__ import annotations

import functools
import re
import tempfile
from typing import Any
from urllib.parse import quote

import jinja2
import markupsafe
from aiohttp import web

from dryrig.config import Config
from dryrig.core.errors import DryrigError, InvalidInput
from dryrig.core.text import count, printable
from dryrig.files.documents import display_path
from dryrig.history.comparison import compare_with_history
from dryrig.history.queries import read_history, without_merged_parts
from dryrig.reports import comparison as comparison_report
from dryrig.reports.html.page import html_chunks
from dryrig.reports.json_report import json_chunks
from dryrig.reports.phrases import PAST_TENSE, duration
from dryrig.runs.comparison.trends import RunEntry
from dryrig.runs.reader import SavedRun, open_named
from dryrig.web import charts
from dryrig.web.capture import Capturer

_RUNS_PER_PAGE = 20
_MAX_LISTED = 50
_MAX_CHANGES = 200


class Pages:
    """Renders each page as HTML. If there is no pipeline, `capturer` is the message that says why."""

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
            "plural": count,
            "display_path": display_path,
            "timestamp": lambda stamp: stamp[:19].replace("T", " "),
            "url_segment": lambda text: quote(text, safe="", errors="replace"),
        }
        self._templates.globals |= {"project": config.root.name, "past_tense": PAST_TENSE}

    def overview(self, request: web.Request) -> bytes:
        if not re.fullmatch("[1-9][0-9]{0,8}", request.query.get("page", "1")):
            raise InvalidInput("`page` must be a positive number")
        page, target, notes = int(request.query.get("page", 1)), request.query.get("target"), []
        try:
            history = read_history(self._config, target=target)
        except DryrigError as error:
            history = read_history(self._config, f"sqlite:///{self._scratch.name}/store.sqlite", target=target)
            notes.append(f"Only this project's run folders are shown: {error}")
        runs = [run for run in without_merged_parts(history.runs) if history.is_on_target(run)]
        start = (page - 1) * _RUNS_PER_PAGE
        return self.render(
            "overview.html",
            history=history,
            notes=[*notes, *history.notes[:_MAX_LISTED]],
            latest=runs[-1] if runs else None,
            runs=history.runs[::-1][start : start + _RUNS_PER_PAGE],
            page=page,
            has_older=start + _RUNS_PER_PAGE < len(history.runs),
            previous=_baselines([run for run in runs if run.run_dir]),
            openable=[run.id for run in reversed(history.runs) if run.run_dir],
            charts=charts.trend_charts(history.trends),
            geometry=charts,
            limit=_MAX_LISTED,
            capturer=self._capturer,
        )

    def report(self, request: web.Request) -> bytes:
        run = self._open(request.match_info["name"])
        chunks = html_chunks(run.result, json_chunks(run.result), run.lines(), home="/", partial=run.scope.partial)
        return b"".join(chunks)

    def comparison(self, request: web.Request) -> bytes:
        if not {"before", "after"} <= request.query.keys():
            raise InvalidInput("name two runs, as `before` and `after`")
        old, new = self._open(request.query["before"]), self._open(request.query["after"])
        changes = compare_with_history(old, new, self._config)
        return self.render("comparison.html", changes=changes, report=comparison_report, limit=_MAX_CHANGES)

    @functools.cached_property
    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        """The folder in which runs are indexed while the store is down."""
        return tempfile.TemporaryDirectory(prefix="dryrig-serve-")

    async def close(self, _app: web.Application) -> None:
        if "_scratch" in vars(self):
            self._scratch.cleanup()

    def _open(self, name: str) -> SavedRun:
        try:
            return open_named(name, self._config.root)
        except InvalidInput as error:
            raise web.HTTPNotFound(text=str(error)) from None

    def render(self, template: str, **values: Any) -> bytes:
        return self._templates.get_template(template).render(values).encode()


def _baselines(runs: list[RunEntry]) -> dict[str, str]:
    """Return each run's baseline: the last finished run that covers its scope, or else the run before it."""
    baselines = {}
    for index, run in enumerate(runs[1:], start=1):
        covering = (earlier for earlier in reversed(runs[:index]) if earlier.finished and _covers(earlier, run))
        baselines[run.id] = next(covering, runs[index - 1]).id
    return baselines


def _covers(run: RunEntry, other: RunEntry) -> bool:
    return bool(run.scope and other.scope and (run.scope == other.scope or run.scope.covers(other.scope)))


def _printable(value: Any) -> Any:
    return printable(value) if isinstance(value, str) and not isinstance(value, markupsafe.Markup) else value
