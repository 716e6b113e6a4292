"""Taking a plugin through the real CLI, in as few runs as it needs."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import tempfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from dryrig.agents.clis.claude.inspection.servers import CONNECT_SECONDS, visit_server
from dryrig.agents.clis.claude.inspection.stops import OPENING, Stop, conversation, stops_of
from dryrig.agents.clis.claude.inspection.verdicts import Sightings
from dryrig.agents.clis.claude.loader.layout import MANIFEST
from dryrig.agents.inspection import Problem, Run, Survey, Visit
from dryrig.agents.plugin import Plugin, Scope
from dryrig.core.errors import InvalidInput, Place, RunError
from dryrig.core.events import Egress, Session
from dryrig.core.text import shorten
from dryrig.core.trace import Trace
from dryrig.files.documents import read_text

STOPS_PER_RUN = 100
MAX_STALLED_RUNS = 3
BASE_SECONDS = 30.0
SECONDS_PER_STOP = 1.0

_WAIT_FOR_SERVERS = {
    "MCP_TIMEOUT": str(CONNECT_SECONDS * 1000),
    # Without these, the first turn starts while servers are still connecting.
    "MCP_CONNECTION_NONBLOCKING": "0",
    "CLAUDE_CODE_MCP_STARTUP_WAIT_MS": str(CONNECT_SECONDS * 1000 + 2000),
}
_ENVIRONMENT = {
    "DISABLE_AUTO_COMPACT": "1",
    # A download cannot succeed, so it should fail at once.
    "npm_config_offline": "true",
    "UV_OFFLINE": "1",
    "PIP_RETRIES": "0",
}
_REFUSED = re.compile(r"Claude Code did not load the plugin .*?: (.*)")
_NO_FAULT = re.compile(r"Missing environment variables|Plugin option .* isn't set|Duplicate hooks file|[Dd]ependenc")


def refusal(root: Path, run: Run) -> str | None:
    try:
        run(OPENING, plugin_dir=root, settings={"disableAllHooks": True}, strict=False, timeout=BASE_SECONDS)
    except RunError as error:
        if found := _REFUSED.search(str(error)):
            return found[1]
        raise
    return None


def survey(plugin: Plugin, run: Run) -> Survey:
    result = Survey()
    with _stand_ins(plugin) as others:
        if plugin.kind == "plugin":
            _Tour(plugin, "plugin", run, result, others).go()
        if plugin.kind == "project" or stops_of(plugin, "project"):
            _Tour(plugin, "project", run, result, others).go()
    if others:
        # A saved case would not have the stand-ins.
        result.visits = [replace(visit, checks=()) for visit in result.visits]
    return result


class _Tour:
    def __init__(self, plugin: Plugin, scope: Scope, run: Run, result: Survey, others: list[Path]) -> None:
        self.plugin, self.scope, self.run, self.result = plugin, scope, run, result
        self.servers = [server for server in plugin.mcp_servers if server.scope == scope]
        # A guard on Skill or a Stop loop would make every other component look broken.
        self.settings: dict[str, Any] = {"disableAllHooks": True}
        if plugin.manifest.get("defaultEnabled") is False:
            self.settings["enabledPlugins"] = {f"{plugin.name}@inline": True}
        self.source: dict[str, Any] = {"plugin_dir": [*others, plugin.root], "files": _repository()}
        if scope == "project":
            self.source = {"plugin": plugin.root, "plugin_dir": others}
            self.source["files"] = None if os.path.lexists(plugin.root / ".git") else _repository()

    def go(self) -> None:
        waiting, stalled, first = stops_of(self.plugin, self.scope), 0, True
        while first or waiting:
            batch, waiting = waiting[:STOPS_PER_RUN], waiting[STOPS_PER_RUN:]
            trace, failure = self._attempt(batch, with_servers=first or any(stop.kind == "agent" for stop in batch))
            if trace is None or not trace.model_requests or _REFUSED.search(failure):
                self._give_up([*batch, *waiting], failure, with_servers=first)
                return
            sightings = Sightings(self.plugin, trace)
            if first:
                self._note_the_start(trace, sightings)
            self._note_the_footprint(trace)
            visits = [(stop, sightings.visit(stop)) for stop in batch]
            self._add(*(visit for _, visit in visits if visit))
            unreached = sorted((stop for stop, visit in visits if visit is None), key=_order_of_calls)
            if unreached:
                # The first one held up the run, and those behind it get another.
                stalled += 1
                if stalled == MAX_STALLED_RUNS:
                    self._give_up([*unreached, *waiting], failure, with_servers=False)
                    return
                self._give_up(unreached[:1], f"{unreached[0].name} never returned: {failure}", with_servers=False)
                waiting = unreached[1:] + waiting
            first = False

    def _attempt(self, batch: list[Stop], *, with_servers: bool) -> tuple[Trace | None, str]:
        seconds = BASE_SECONDS + SECONDS_PER_STOP * len(batch) + 2 * CONNECT_SECONDS * bool(self.plugin.mcp_servers)
        env = _ENVIRONMENT | (_WAIT_FOR_SERVERS if with_servers else {"MCP_TIMEOUT": "1"})
        arguments = {**conversation(batch), **self.source, "settings": self.settings, "env": env}
        try:
            return self.run(**arguments, strict=False, timeout=seconds), ""
        except RunError as error:
            return error.trace, str(error).partition("\nnote: ")[0]

    def _give_up(self, stops: list[Stop], failure: str, *, with_servers: bool) -> None:
        reason = shorten(failure, 400) or "Claude Code sent no request"
        refused = _REFUSED.search(failure)
        if refused and not _NO_FAULT.search(refused[1]):
            message = f"Claude Code rejects the whole plugin: {shorten(refused[1], 400)}"
            self.result.problems.append(Problem("plugin-rejected", "error", message, reason))
        elif dropped := re.match(r"Claude Code silently drops all of (.*?\.json): ", failure):
            self.result.problems.append(Problem("settings-void", "error", reason, reason, Place(dropped[1])))
        else:
            self.result.gaps.append(reason)
        self._add(*(stop.visit(reason) for stop in stops))
        self._add(*(Visit("mcp", one.name, one.place, reason) for one in self.servers if with_servers))

    def _add(self, *visits: Visit) -> None:
        self.result.visits += [
            replace(visit, arguments={**visit.arguments, "settings": self.settings, "strict": False})
            for visit in visits
        ]

    def _note_the_start(self, trace: Trace, sightings: Sightings) -> None:
        session = trace.of_type(Session)[-1]
        self._add(*(visit_server(self.plugin, server, trace, _WAIT_FOR_SERVERS) for server in self.servers))
        if self.scope != self.plugin.kind:
            return
        self.result.context = sightings.context()
        self.result.problems += [*sightings.crowding(), *sightings.idle_hooks()]
        for said in session.plugin_errors:
            if not _NO_FAULT.search(said):
                message = f"Claude Code reports an error in the plugin: {shorten(said, 400)}"
                self.result.problems.append(Problem("load-error", "error", message, said))
        for said in session.skipped_settings:
            file, _, cause = said.partition(".json: ")
            # Reading the files has named each hook that is left out, with its line.
            if not (cause.startswith("hooks") and self.plugin.hooks_left_out):
                message, place = f"Claude Code skips a setting: {shorten(cause, 400)}", _place_in(f"{file}.json", cause)
                self.result.problems.append(Problem("setting-skipped", "error", message, said, place))

    def _note_the_footprint(self, trace: Trace) -> None:
        self.result.hosts.update(map(str, trace.of_type(Egress)))
        if "files" in trace.observed:
            self.result.files.update(
                path for path in trace.files_written if not path.startswith((".git/", ".claude/worktrees/"))
            )


def _repository() -> dict[str, str | bytes]:
    """A git repository with one empty commit, since commands commonly begin with `git diff HEAD` or the like."""
    files: dict[str, str | bytes] = {".git/HEAD": "ref: refs/heads/main\n"}

    def store(kind: str, content: str) -> str:
        raw = f"{kind} {len(content)}\0{content}".encode()
        digest = hashlib.sha1(raw, usedforsecurity=False).hexdigest()
        files[f".git/objects/{digest[:2]}/{digest[2:]}"] = zlib.compress(raw)
        return digest

    who = "dryrig <dryrig@example.com> 1700000000 +0000"
    commit = store("commit", f"tree {store('tree', '')}\nauthor {who}\ncommitter {who}\n\nStart\n")
    return files | {".git/refs/heads/main": f"{commit}\n"}


def _order_of_calls(stop: Stop) -> int:
    return ("Agent", "Skill", "slash", None).index(stop.route)


def _place_in(file: str, complaint: str) -> Place:
    """The line that holds the value which the complaint quotes."""
    if quoted := re.search(r'"[^"]+"', complaint):
        with contextlib.suppress(InvalidInput, ValueError):
            text = read_text(Path(file))
            return Place(file, text.count("\n", 0, text.index(quoted[0])) + 1)
    return Place(file)


@contextlib.contextmanager
def _stand_ins(plugin: Plugin) -> Iterator[list[Path]]:
    """An empty plugin for each one that it depends on, without which it would not load."""
    needed = plugin.manifest.get("dependencies")
    if not needed:
        yield []
        return
    with tempfile.TemporaryDirectory(prefix="dryrig-") as parent:
        folders = [Path(parent, str(number)) for number in range(len(needed[:50]))]
        for folder, entry in zip(folders, needed, strict=False):
            name = str(entry.get("name") if isinstance(entry, dict) else entry).partition("@")[0]
            (folder / MANIFEST).parent.mkdir(parents=True)
            (folder / MANIFEST).write_text(json.dumps({"name": name}))
        yield folders
