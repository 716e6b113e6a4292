"""`ModRecorder`: a mod of dryrig's own, which runs above those under test and records what each of their hooks did.

The debug log does not say whether a hook's matcher matched, which call it was about, or what it returned. Claude Code
gives all that to the hooks above it, as `next.trace`. The records are files, so no printed text can pass as one.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import msgspec

from dryrig.agents.clis.claude.hooks.mod_events import HOOK_EVENTS, events_in
from dryrig.agents.driver import RunContext
from dryrig.sandbox.trees import read_regular_file, write_below

NAME = "dryrig-recorder"

_USER_SETTINGS = "settings.json"
_MAX_RECORDS = 100_000
_MAX_TOTAL_BYTES = 256 * 2**20
_SCRIPT_ENDINGS = (".js", ".jsx", ".mjs", ".ts", ".tsx", ".mts")
_SOURCE = r"""
let count = 0
const padded = (number) => String(number).padStart(9, '0')
// Other events can hold the whole conversation, so only their short values are kept.
const isShort = ([, value]) => typeof value === 'string' && value.length < 2000
const kept = (event, value) => {
  const entries = Object.entries(value ?? {}).filter(([key]) => !['result', 'messages'].includes(key))
  return Object.fromEntries(DETAILED.includes(event) ? entries : entries.filter(isShort))
}
// One write has a size limit, so a record is cut into pieces, between whole characters.
const files = (event, start, trace) => {
  const links = trace.map((l) => ({ ...l, received: kept(event, l.received), returned: kept(event, l.returned) }))
  const text = JSON.stringify({ event, start, end: Date.now(), links }, (_, v) => v?.toWellFormed?.() ?? v)
  const name = `${FOLDER}/${Date.now()}-${padded(count++)}`
  return text.match(/[^]{1,500000}/gu).map((piece, index) => [`${name}.${padded(index)}`, piece])
}
const hook = async ($, e, next) => {
  const start = Date.now()
  try {
    return await next(e)
  } finally {
    for (const [path, text] of files(next.event, start, next.trace)) await $.fs.write(path, text)
  }
}
async function* streamHook($, e, next) {
  const start = Date.now()
  try {
    return yield* next(e)
  } finally {
    for (const [path, text] of files(next.event, start, next.trace)) await $.fs.write(path, text)
  }
}
"""


class Link(msgspec.Struct, frozen=True):
    """One hook in an event's chain, or Claude Code's own behaviour at its end. `reason` is why it was passed over."""

    plugin: str
    tier: str
    outcome: str
    ms: float
    received: dict[str, Any]
    returned: dict[str, Any]
    reason: str = ""


class Dispatch(msgspec.Struct, frozen=True):
    """One occurrence of an event, with its links from the outermost. Times are milliseconds since the epoch."""

    event: str
    start: float
    end: float
    links: list[Link]


class ModRecorder:
    """The recorder of one run. It hooks only the `events` that the run's mods do, and without any it is not loaded."""

    def __init__(self, run: RunContext) -> None:
        self._run = run
        self._folder: Path | None = None
        self.events = set(_hooked_events(run))

    def install(self) -> list[str]:
        """Write the recorder, and return the arguments that make the CLI load it."""
        if not self.events:
            return []
        self._folder, inner_folder = self._run.workspace.add_folder("mod-records")
        self._load_first()
        return install_mod(self._run, NAME, self._source(inner_folder))

    def dispatches(self) -> list[Dispatch] | None:
        """Return the records in the order that their events ended, or None if some cannot be read."""
        paths = sorted(self._folder.iterdir()) if self._folder else []
        if len(paths) > _MAX_RECORDS:
            return None
        dispatches, remaining = [], _MAX_TOTAL_BYTES
        for _, pieces in groupby(paths, lambda path: path.stem):
            texts = []
            for path in pieces:
                texts.append(read_regular_file(path, remaining) or "")
                remaining -= len(texts[-1])
                if not texts[-1]:
                    return None
            try:
                dispatches.append(msgspec.json.decode("".join(texts), type=Dispatch))
            except (msgspec.DecodeError, RecursionError):
                return None
        # The others are those of the session that this one resumes.
        return [dispatch for dispatch in dispatches if dispatch.end >= self._run.started_at * 1000]

    def _source(self, folder: str) -> str:
        constants = f"const FOLDER = {json.dumps(folder)}\nconst DETAILED = {json.dumps(list(HOOK_EVENTS))}"
        hooks = (f"  on('{name}', {'streamHook' if name == 'turn.step' else 'hook'})\n" for name in sorted(self.events))
        return f"{constants}{_SOURCE}export function register(on) {{\n{''.join(hooks)}}}\n"

    def _load_first(self) -> None:
        """Put the recorder above every other mod. Claude Code reads that order only from the user's settings."""
        workspace = self._run.workspace
        workspace.take_state(_USER_SETTINGS)
        content = read_regular_file(workspace.state / _USER_SETTINGS, _MAX_TOTAL_BYTES) or "{}"
        try:
            settings = json.loads(content.removeprefix("\ufeff"))
            settings["prependPlugins"] = [f"{NAME}@inline", *settings.get("prependPlugins", ())]
            content = json.dumps(settings)
        except (ValueError, TypeError, AttributeError):
            # The test's own file is malformed, which the CLI then reports.
            pass
        workspace.write_state(_USER_SETTINGS, content.encode())


def install_mod(run: RunContext, name: str, source: str) -> list[str]:
    """Write a mod of dryrig's own, and return the arguments that make the CLI load it."""
    root, inner_root = run.workspace.add_folder(name, writable=False)
    files = {
        ".claude-plugin/plugin.json": json.dumps({"name": name}),
        "hooks/hooks.json": json.dumps({"modules": ["./register.js"]}),
        "hooks/register.js": source,
    }
    for path, text in files.items():
        write_below(str(root), path, text.encode())
    return ["--plugin-dir", inner_root]


def _hooked_events(run: RunContext) -> Iterator[str]:
    """Yield the events that the mods in a run's plugins hook, and those in the files that the test itself wrote."""
    # Claude Code loads a folder of plugins as its children.
    for root in map(Path, run.spec.plugin_dir):
        if (root / ".claude-plugin/plugin.json").exists():
            continue
        for file in sorted(root.glob("*/hooks/hooks.json")):
            if '"modules"' in (read_regular_file(file, _MAX_TOTAL_BYTES) or ""):
                run.read_plugin(file.parents[1])
    yield from (event for plugin in run.plugins for mod in plugin.mods for event in mod.events)
    for name, content in (*run.spec.world.files.items(), *run.workspace.home.given.items()):
        if name.endswith(_SCRIPT_ENDINGS):
            source = content.decode(errors="replace") if isinstance(content, bytes) else str(content)
            if "register" in source:
                yield from events_in(source)
