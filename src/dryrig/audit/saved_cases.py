"""Saving an audit's probes as case files."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from dryrig.agents.registry import DEFAULT_CLI
from dryrig.audit.findings import Probe
from dryrig.audit.result import Audit, PluginAudit
from dryrig.cases.starter import starter_text
from dryrig.core.redaction import Redactor
from dryrig.core.text import shorten
from dryrig.files.storage import write_whole, writing

_HEADER = """\
# Saved by `dryrig audit`. Each case pins what a part did and said, and passed when it was saved. Only a case for an
# error that the audit reported fails, until that is fixed. `files` gives a hook a throwaway folder to run in.
# Edit them freely: a later audit writes a new file beside this one.
"""


def write_cases(audit: Audit, folder: Path, warn: Callable[[str], None]) -> list[tuple[Path, int]]:
    """One new file for each plugin that has probes, with the number of cases in it."""
    written = []
    for plugin in audit.plugins:
        has_error = any(one.severity == "error" and one.plugin == plugin.name for one in audit.findings)
        probes = [probe for probe in plugin.probes if not probe.failure and (has_error or not probe.shows_error)]
        for probe in plugin.probes:
            if probe.failure:
                reason = shorten(Redactor().text(probe.failure), 300)
                warn(f"no case for {probe.description or probe.id}, since it does not pass by itself: {reason}")
        if probes and plugin.source:
            path = _new_file(folder, re.sub(r"[^A-Za-z0-9_-]+", "-", plugin.name).strip("-")[:60] or "plugin")
            cases = _cases(replace(plugin, probes=probes), folder, path.name.removesuffix(".dryrig.yaml"), audit.cli)
            try:
                write_whole(path, starter_text(cases, _HEADER).encode())
            except BaseException:
                path.unlink(missing_ok=True)  # Left empty, it would stop every later `dryrig run`.
                raise
            written.append((path, len(cases)))
    return written


def _new_file(folder: Path, name: str) -> Path:
    paths = (folder / f"audit-{name}{f'-{number}' * (number > 1)}.dryrig.yaml" for number in itertools.count(1))
    path = next(path for path in paths if not os.path.lexists(path))
    with writing(path):
        folder.mkdir(parents=True, exist_ok=True)
        path.touch(exist_ok=False)
    return path


def _cases(plugin: PluginAudit, folder: Path, stem: str, cli: str) -> list[dict[str, Any]]:
    """Ids start with the file's name, since they must differ across all the files of a run."""
    source = os.path.relpath(plugin.source, folder) if isinstance(plugin.source, Path) else str(plugin.source)
    cases: dict[str, dict[str, Any]] = {}
    for probe in plugin.probes:
        label = f"{probe.cli}/" * bool(probe.cli) + probe.id[:110]
        names = (f"{stem}/{label}{f'-{number}' * (number > 1)}" for number in itertools.count(1))
        name = next(name for name in names if name not in cases)
        cases[name] = _case(name, probe, source, probe.cli or cli)
    return list(cases.values())


def _case(name: str, probe: Probe, source: str, cli: str) -> dict[str, Any]:
    chosen = {"cli": cli} if cli != DEFAULT_CLI else {}
    described = {"description": probe.description} if probe.description else {}
    return {
        "id": name,
        **described,
        probe.target: {probe.source_key: source, **chosen, **probe.arguments},
        "checks": probe.checks,
    }
