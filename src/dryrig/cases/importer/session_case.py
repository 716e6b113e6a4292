"""A scripted case that replays a recorded session."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from dryrig.agents.hooks.tools import is_mcp
from dryrig.agents.loader.api import load_plugin
from dryrig.agents.plugin import Plugin
from dryrig.agents.profile import Profile
from dryrig.agents.recorded_session import Exchange, RecordedCall, RecordedSession, calls_in, replies_in
from dryrig.agents.registry import DEFAULT_CLI
from dryrig.agents.sources import is_remote
from dryrig.agents.spec import DEFAULT_TIMEOUT
from dryrig.agents.world.session_ids import escaped_files
from dryrig.cases.case_text import cases_text
from dryrig.cases.importer.anonymiser import anonymised
from dryrig.cases.importer.session_checks import SessionChecks, has_rules, is_provided
from dryrig.cases.importer.session_files import SessionFiles
from dryrig.cases.importer.session_script import SessionScript
from dryrig.cases.parser import cases_from_mappings
from dryrig.checks.framework.base import map_leaves
from dryrig.config import Config
from dryrig.core.errors import InvalidInput, Place
from dryrig.core.placeholders import escape_placeholder
from dryrig.core.text import count
from dryrig.files.documents import display_path
from dryrig.files.parsed import MAX_YAML_CHARACTERS

MAX_TURNS = 500

_HEADER = """\
# Imported from a session of {title}. These are someone else's commands, so keep `sandbox: strict`.
# The checks say what the session did. To test a bug, change them to what should have happened, and cut the prompts
# and turns that do not matter. Secrets are masked with *, but read the case before you share it.
"""
_NO_SUBJECT = (
    "# No hook runs in it yet: import again with --plugin or --project, which also turns on the checks of hooks.\n"
)
_SUGGESTED = (
    "  # The session also showed these. They need its hooks or rules, or a made-up secret in place of a mask.\n"
)
# Written into the workspace, these would change how the CLI or git behaves.
_CONFIGURATION = re.compile(r"(?:.*/)?\.git(?:/.*)?|\.mcp\.json|\.\w+/settings(?:\.local)?\.json")
_BRANCH = re.compile(r"\w[\w#+@-]*(?:[./]\w[\w#+@-]*)*")
_REPLAYED_MODES = ("acceptEdits", "bypassPermissions")


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    """The options of `dryrig import`. `folder` is where the case file goes, which its paths are relative to."""

    folder: Path
    plugins: Sequence[str] = ()
    project: str | None = None
    last: int | None = None
    id: str | None = None


class ImportedFile(NamedTuple):
    """The text of a case file, and notes on what it leaves out."""

    text: str
    notes: list[str]


def import_session(path: Path, profile: Profile, options: ImportOptions) -> ImportedFile:
    """Return the case for a CLI's transcript. Raises InvalidInput if it has no prompt, or no case could hold it."""
    place = Place(display_path(path))
    subjects = [load_plugin(source, cli=profile.name) for source in filter(None, (*options.plugins, options.project))]
    sources = _sources(options, subjects)
    session = profile.load_sessions().read(path)
    total = len(session.exchanges)
    session.exchanges = _last_exchanges(session.exchanges, options.last, place)
    notes = []
    if len(session.exchanges) < total:
        notes.append(f"the case has only the last {len(session.exchanges)} of {count(total, 'prompt')}")
    case, suggested = _case(anonymised(session), profile, subjects)
    case["id"] = options.id or case["id"]
    try:
        cases_from_mappings([case], Config(root=options.folder))
    except InvalidInput as error:
        raise InvalidInput(f"it makes no valid case: {error.cause}", place) from None
    case["agent"] = {name: value for name, value in sources.items() if value} | case["agent"]
    header = _HEADER.format(title=profile.title) + ("" if subjects else _NO_SUBJECT)
    header += "".join(f"# Note: {note}.\n" for note in notes)
    text = cases_text([case], header) + _as_comment(suggested)
    if len(text) > MAX_YAML_CHARACTERS:
        limit = f"{MAX_YAML_CHARACTERS // 2**20} MiB for YAML"
        cause = f"its case is over the limit of {limit}; take fewer prompts with --last"
        raise InvalidInput(cause, place)
    return ImportedFile(text, notes)


def _case(session: RecordedSession, profile: Profile, subjects: Sequence[Plugin]) -> tuple[dict[str, Any], list[Any]]:
    """Return the case, without what it tests, and the checks that are only suggested."""
    files = SessionFiles(session.exchanges, lambda name: _is_left_out(name, subjects))
    script = SessionScript(session.exchanges, has_hooks=bool(subjects))
    checks = SessionChecks(session, files, subjects)
    calls = [call for exchange in session.exchanges for call in calls_in(exchange.replies)]
    agent = {
        "cli": profile.name if profile.name != DEFAULT_CLI else None,
        "sandbox": "strict",
        "prompt": script.prompts if len(script.prompts) > 1 else script.prompts[0],
        "git": {"branch": session.branch} if _BRANCH.fullmatch(session.branch) else None,
        **_permissions(session, calls, profile, subjects),
        "timeout": int(DEFAULT_TIMEOUT) + 2 * len(calls) if len(calls) > 20 else None,
        "files": _placeholders(session, calls, profile, subjects) | escaped_files(files.before()),
        "fake_mcp": _fake_servers(calls, subjects),
        "script": script.turns,
        "subagents": script.subagents,
    }
    case = {
        "id": _case_id(script.prompts[0]),
        "tags": ["imported"],
        "agent": map_leaves(_as_literal, {name: value for name, value in agent.items() if value}),
        "checks": [*checks.active, {"turns": len(script.turns)}],
    }
    return case, checks.suggested


def _last_exchanges(exchanges: list[Exchange], last: int | None, place: Place) -> list[Exchange]:
    """Return the last exchanges that one run can replay. A report is about how its session ended."""
    kept: list[Exchange] = []
    turns = 0
    for exchange in reversed(exchanges[-last:] if last else exchanges):
        turns += len(list(replies_in(exchange.replies))) + 1
        if turns > MAX_TURNS and not kept:
            raise InvalidInput(f"its last prompt took more than the limit of {MAX_TURNS} turns of the model", place)
        if turns > MAX_TURNS:
            break
        kept.insert(0, exchange)
    # A compaction needs a conversation before it.
    while kept and kept[0].is_local:
        del kept[0]
    if not kept:
        raise InvalidInput("the session has no prompt that the user sent to the model", place)
    return kept


def _is_left_out(name: str, subjects: Sequence[Plugin]) -> bool:
    """Return whether a file is configuration, or is part of a project under test, which an old copy would hide."""
    for subject in subjects:
        parts = [
            *(component.path for _, component in subject.components()),
            *(file.path for file in subject.instructions),
        ]
        commands = " ".join(hook.command_text for hook in subject.hooks)
        is_part = name.startswith(".claude/") or subject.root / name in parts or name in commands
        if is_part and os.path.lexists(subject.root / name):
            return True
    return bool(_CONFIGURATION.fullmatch(name))


def _sources(options: ImportOptions, subjects: Sequence[Plugin]) -> dict[str, Any]:
    def written(source: str) -> str:
        return source if is_remote(source) else os.path.relpath(os.path.expanduser(source), options.folder)

    for source, subject in zip(options.plugins, subjects, strict=False):
        if subject.kind != "plugin":
            raise InvalidInput(f"{source} is a project, not a plugin; give it with --project")
    plugins = [*map(written, options.plugins)]
    return {
        "plugin": options.project and written(options.project),
        "plugin_dir": plugins[0] if len(plugins) == 1 else plugins,
    }


def _permissions(
    session: RecordedSession, calls: Sequence[RecordedCall], profile: Profile, subjects: Sequence[Plugin]
) -> dict[str, Any]:
    """Return the arguments that let each call run unless it was denied. A project must deny by its own rules."""
    rule_for = profile.load_sessions().rule_for
    granted = [call for call in calls if call.status not in ("denied", "rejected")]
    refused = [call for call in calls if call.status == "denied" and not (call.by_rule and has_rules(subjects))]
    # Nobody answers a question, so the call is denied after its hooks have run.
    rules = sorted(set(map(rule_for, refused)) - set(map(rule_for, granted)))
    return {
        "permission_mode": session.permission_mode if session.permission_mode in _REPLAYED_MODES else None,
        "allowed_tools": sorted(
            {call.name for call in calls if call.status != "rejected" and rule_for(call) not in rules}
        ),
        "on_permission": "allow" if granted and not rules else None,
        "settings": rules and {"permissions": {"ask": rules}},
    }


def _placeholders(
    session: RecordedSession, calls: Sequence[RecordedCall], profile: Profile, subjects: Sequence[Plugin]
) -> dict[str, str]:
    """Return files for the skills, commands and agents that the session used, and that are not under test."""

    def used() -> Iterator[tuple[str, str]]:
        yield from (("skill", exchange.command) for exchange in session.exchanges if exchange.command)
        for call in calls:
            if call.subagent:
                yield "agent", str(call.input["subagent_type"])
            elif call.name == "Skill" and call.status == "ok":
                yield "skill", str(call.input.get("skill")).lstrip("/")

    files: dict[str, str] = {}
    for kind, name in used():
        if not is_provided(name, subjects):
            files |= profile.load_sessions().placeholder(kind, name)
    return files


def _fake_servers(calls: Sequence[RecordedCall], subjects: Sequence[Plugin]) -> dict[str, dict[str, Any]]:
    """Return the results of the MCP tools, in the order of their calls, except for servers that are under test."""
    real = tuple(server.tool_prefix for subject in subjects for server in subject.mcp_servers)
    answers: dict[str, list[Any]] = {}
    for call in calls:
        if is_mcp(call.name) and call.status != "rejected" and not call.name.startswith(real):
            results = answers.setdefault(call.name, [])
            if call.status in ("ok", "failed"):
                results.append({"result" if call.status == "ok" else "error": call.result or "(no text)"})
    servers: dict[str, dict[str, Any]] = {}
    for name, results in answers.items():
        server, _, tool = name.removeprefix("mcp__").partition("__")
        *earlier, last = results or [{"result": "(not called in the session)"}]
        if all(answer == last for answer in earlier) and "result" in last:
            servers.setdefault(server, {})[tool] = last["result"]
        else:
            servers.setdefault(server, {})[tool] = {"answers": [*(answer | {"times": 1} for answer in earlier), last]}
    return servers


def _case_id(prompt: str) -> str:
    return "-".join(["imported", *re.findall(r"[a-z0-9]+", prompt[:200].lower())[:6]])[:60].rstrip("-")


def _as_literal(value: Any) -> Any:
    return escape_placeholder(value, "here") if isinstance(value, str) else value


def _as_comment(checks: list[Any]) -> str:
    lines = cases_text([{"checks": checks}], "").split("\n")[2:-1]
    return _SUGGESTED + "".join(f"  # {line[2:]}\n" for line in lines) if checks else ""
