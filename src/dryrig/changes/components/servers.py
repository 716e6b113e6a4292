"""MCP servers: their configuration, and what the model gets from them once both versions are started."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import shlex
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from dryrig.agents.declarations import Project
from dryrig.agents.effects import Offer
from dryrig.agents.loader.common_format import PLUGIN_ROOT
from dryrig.agents.loader.mcp import expanded
from dryrig.agents.plugin import McpServer, Scope
from dryrig.agents.server_failures import command_words
from dryrig.audit.components.loaded_code import text_of
from dryrig.changes.components.definitions import paired
from dryrig.changes.components.named_files import FOR_PEOPLE, NamedFiles, is_script
from dryrig.changes.components.passages import changed_passages
from dryrig.changes.components.sides import Sides, cause_of, file_of
from dryrig.changes.components.values import changed_values, hosts_in, without_url_secrets
from dryrig.changes.result import Change, ChangeKind, DiffPart
from dryrig.core.errors import DryrigError
from dryrig.core.events import Egress
from dryrig.core.secrets.redactor import Redactor, secrets_in

# Every release changes these, whereas only some of their keys matter to a server.
_MANIFESTS = ("package.json", "plugin.json", "pyproject.toml")
_SHARED_FOLDERS = ("", "scripts", "bin", "tools", "hooks")


class _Server(NamedTuple):
    server: McpServer
    config: dict[str, Any]  # It names no folder of one version.
    file: str
    code: frozenset[str]  # The changed files that it may load.

    @property
    def label(self) -> str:
        return f"mcp {self.server.name}"

    @property
    def target(self) -> str:
        words = [self.config["url"]] if "url" in self.config else [self.config["command"], *self.config.get("args", [])]
        masked = Redactor(secrets_in(self.config)).clean(words)
        return without_url_secrets(" ".join(shlex.quote(word) if " " in word else word for word in masked))


class _Start(NamedTuple):
    """What a server offered, or else why it did not. It `is_broken` if it would fail for its users too."""

    offer: Offer | None
    reason: str = ""
    is_broken: bool = False
    hosts: frozenset[str] = frozenset()


def compare_servers(sides: Sides) -> DiffPart:
    old, new = (_servers(sides, project) for project in sides)
    part = DiffPart(files={name for one in (*old, *new) for name in (one.file, *one.code)})
    known = {host for one in old for host in hosts_in(one.config)}
    to_start: list[tuple[_Server | None, _Server]] = []
    for before, after in paired(old, new, lambda one: (one.server.scope, one.server.name)):
        changes = list(_configuration_changes(sides, before, after, known))
        part.changes += changes
        if after and (changes or after.code or (before and before.code)):
            to_start.append((before, after))
    for scope in dict.fromkeys(after.server.scope for _, after in to_start):
        part = DiffPart.join([part, _compare_starts(sides, [one for one in to_start if one[1].server.scope == scope])])
    return part


def _servers(sides: Sides, project: Project) -> list[_Server]:
    keys = {key for types in project.layout.server_types.values() for key in types}
    names, servers = NamedFiles(project, sides.effects), []
    for server in project.plugin.mcp_servers:
        config = {key: value for key, value in server.config.items() if key in keys or key.endswith(("tools", "mode"))}
        config = expanded(config, str(project.root), PLUGIN_ROOT)
        if "command" in config:
            config.pop("type", None)
        code = _changed_code(sides, names, server) if "command" in config else frozenset()
        servers.append(_Server(server, config, file_of(project, server.place), code))
    return servers


def _changed_code(sides: Sides, names: NamedFiles, server: McpServer) -> frozenset[str]:
    """Return the changed files that a server's command leads to, or that are code in a folder of its own."""
    cwd = server.config.get("cwd", "")
    started = names.started_by(" ".join([*command_words(server), cwd]), cwd)
    folders = {os.path.dirname(name) for name in started}
    own = tuple(f"{folder}/" for folder in folders if os.path.basename(folder) not in _SHARED_FOLDERS)
    beside = [name for name in sides.changed if name.startswith(own) and not FOR_PEOPLE.search(name)]
    code = (name for name in beside if is_script(names.project, name) and name not in names.of_hooks)
    reached = names.reached(started)
    # It may keep its descriptions in a file that its code names.
    source = "\n".join(text_of(names.project.root / name) for name in reached)
    data = (name for name in beside if os.path.basename(name) in source and os.path.basename(name) not in _MANIFESTS)
    return frozenset({*(reached & sides.changed).difference(_MANIFESTS), *code, *data})


def _configuration_changes(sides: Sides, old: _Server | None, new: _Server | None, known: set[str]) -> Iterator[Change]:
    one = new or old
    assert one
    line = new and new.server.place and new.server.place.line
    where: dict[str, Any] = {"line": line, "when": sides.where(one.server.scope)}
    change = functools.partial(Change, component=one.label, file=one.file, **where)
    if not new:
        yield change(kind="removed", old=one.target, new="")
        return
    started_by = ("command", "args", "url")
    start, old_start = ([(side and side.config.get(key)) or None for key in started_by] for side in (new, old))
    if start != old_start:
        is_new_host = bool(hosts_in(start if old else new.config) - known)
        kind: ChangeKind = "host" if is_new_host else "added" if not old else "setting" if start[-1] else "program"
        texts = old.target if old else "", new.target
        shown = texts[1] if texts[0] != texts[1] else f"{texts[1]}, with another secret"
        yield change(kind=kind, old=texts[0], new=shown, loosens=is_new_host)
    if old:
        rest = ({key: value for key, value in side.config.items() if key not in started_by} for side in (old, new))
        yield from (value.of(new.label, new.file, **where) for value in changed_values(sides.effects, *rest))


def _compare_starts(sides: Sides, pairs: Sequence[tuple[_Server | None, _Server]]) -> DiffPart:
    part, scope = DiffPart(), pairs[0][1].server.scope
    names = [new.server.name for _, new in pairs if "command" in new.config]
    start_both = functools.partial(sides.both, functools.partial(_start, sides, scope=scope, names=names))
    first = start_both() if names else ({}, {})
    second = start_both() if any(_needs_confirming(first[0].get(name), first[1][name]) for name in names) else first
    for old, new in pairs:
        name, code = new.server.name, sorted(new.code | (old.code if old else set()))
        absent, remote = _Start(Offer({})), _Start(None, "it needs the network")
        before = [run.get(name, remote if old else absent) for run in (first[0], second[0])]
        after = [run.get(name, remote) for run in (first[1], second[1])]
        part = DiffPart.join([part, _judge(sides, new, code, before, after)])
        sides.versions.on_progress(new.label)
    return part


def _needs_confirming(old: _Start | None, new: _Start) -> bool:
    old = old or _Start(Offer({}))
    can_be_judged = all(start.offer or start.is_broken for start in (old, new))
    return bool(new.hosts - old.hosts) or (can_be_judged and old.offer != new.offer)


def _start(sides: Sides, project: Project, *, scope: Scope, names: Sequence[str]) -> dict[str, _Start]:
    from dryrig.agents.api import run_agent

    plugin = project.plugin
    servers = [one for one in plugin.mcp_servers if one.scope == scope and one.name in names]
    if not servers:
        return {}
    try:
        with sides.source(project, scope) as source:
            run = functools.partial(run_agent, **source, strict=False)
            trace = run(**sides.effects.offering_run(plugin, servers))
            seen = [sides.components.observe_server(plugin, server, trace, run) for server in servers]
    except DryrigError as error:
        return dict.fromkeys((server.name for server in servers), _Start(None, cause_of(error)))
    hosts = frozenset(found.host for found in trace.of_type(Egress)) - hosts_in([s.config for s in plugin.mcp_servers])
    starts = {}
    for server, found in zip(servers, seen, strict=True):
        offer = sides.effects.offer_of(server, trace) if found.worked else None
        is_broken = not found.worked and any(fault.severity == "error" for fault in found.diagnostics)
        starts[server.name] = _Start(offer, "" if offer else found.detail, is_broken, hosts)
    return starts


def _judge(sides: Sides, one: _Server, code: Sequence[str], old: Sequence[_Start], new: Sequence[_Start]) -> DiffPart:
    """Compare two starts of each version. Only what both starts of a version agree on is reported."""
    file, when = next(iter(code), one.file), sides.where(one.server.scope, "once the server starts")
    change = functools.partial(Change, component=one.label, file=file, when=when)
    part = DiffPart()
    if hosts := (new[0].hosts & new[1].hosts) - old[0].hosts - old[1].hosts:
        part.changes.append(change(kind="host", old="", new=f"contacts {', '.join(sorted(hosts))}", loosens=True))
    reason = "the server's code changed and its tools did not, and dryrig does not call them" if code else ""
    if all(start.offer for start in (*old, *new)):
        texts = [_texts(start.offer) for start in (*old, *new) if start.offer]
        for tool in {**texts[0], **texts[2]}:
            before, before_again, after, after_again = (found.get(tool) for found in texts)
            if (before, after) != (before_again, after_again):
                reason = "what the server offers varies from start to start"
            elif found := changed_passages(before or "", after or ""):
                kind: ChangeKind = "added" if before is None else "removed" if after is None else "description"
                subject: dict[str, Any] = {"component": f"tool {tool}", "kind": kind} if tool else {"kind": "request"}
                part.changes.append(change(old=found.old, new=found.new, tokens=found.tokens, **subject))
        reason = "" if part.changes else reason
    elif any(all(a.offer and b.is_broken for a, b in zip(*order, strict=True)) for order in ((old, new), (new, old))):
        part.changes.append(change(kind="crash", old=old[0].reason, new=new[0].reason))
        reason = ""
    else:
        reason = f"the server's tools could not be compared: {next(s.reason for s in (*new, *old) if not s.offer)}"
    if reason:
        part.gaps += [sides.gap(name, reason, one.label) for name in code or [one.file]]
    return part


def _texts(offer: Offer) -> dict[str, str]:
    """Return the text of each tool, with its schema's keys in order, and the server's instructions under ""."""
    texts = {"": offer.instructions}
    for name, text in offer.tools.items():
        description, _, schema = text.rpartition("\n")
        with contextlib.suppress(ValueError):
            schema = json.dumps(json.loads(schema), sort_keys=True, ensure_ascii=False)
        texts[name] = f"{description}\n{schema}"
    return texts
