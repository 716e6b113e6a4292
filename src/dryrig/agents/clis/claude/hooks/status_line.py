"""`STATUS_LINES`: Claude Code's hook dialect with its status lines as two more events, for `run_hook` alone."""

import dataclasses
import json
from typing import Any

from dryrig.agents.clis.claude.hooks.dialect import HOOKS, ClaudeDialect
from dryrig.agents.clis.claude.hooks.output import ClaudeInterpretation
from dryrig.agents.clis.claude.profile import CLAUDE_2_1
from dryrig.agents.hooks.dialect import Payload
from dryrig.agents.hooks.events import EventKind, EventSpec
from dryrig.core.errors import InvalidInput
from dryrig.core.text import quote, without_escapes
from dryrig.core.typos import nearest, unknown
from dryrig.rules.hook_output import INVALID_OUTPUT

_MODEL = "claude-opus-5-6"
# A session that has had its first answer. Before that, the usage and both percentages are null.
_SESSION_FIELDS = {
    "effort": {"level": "medium"},
    "model": {"id": _MODEL, "display_name": "Opus 5.6"},
    "workspace": {"current_dir": "", "project_dir": "", "added_dirs": []},
    "version": CLAUDE_2_1.tested_version,
    "output_style": {"name": "default"},
    "cost": {
        "total_cost_usd": 0.25,
        "total_duration_ms": 60_000,
        "total_api_duration_ms": 5000,
        "total_lines_added": 0,
        "total_lines_removed": 0,
    },
    "context_window": {
        "total_input_tokens": 20_000,
        "total_output_tokens": 100,
        "context_window_size": 1_000_000,
        "current_usage": {
            "input_tokens": 20_000,
            "output_tokens": 100,
            "cache_creation_input_tokens": 0,
            "cache_read_input_tokens": 0,
        },
        "used_percentage": 2,
        "remaining_percentage": 98,
    },
    "exceeds_200k_tokens": False,
    "prompt_cache": {
        "warm": False,
        "caching_observed": False,
        "ttl": "5m",
        "expires_at": None,
        "requests": 1,
        "misses": 0,
        "expected_rebuilds": 0,
        "hit_ratio": 0,
        "cache_write_tokens": 0,
        "miss_recache_tokens": 0,
        "last_miss_at": None,
        "last_miss_cause": None,
        "miss_causes": {},
        "recache_tokens_if_cold": 20_000,
    },
    "fast_mode": False,
    "thinking": {"enabled": True},
}
# Sent only in a session that has them.
_OCCASIONAL_FIELDS = {"session_name", "rate_limits", "vim", "agent", "worktree", "pr", "remote"}
_TASK = {
    "id": "a0000000000000001",
    "type": "local_agent",
    "agentType": "general-purpose",
    "status": "running",
    "description": "a task",
    "label": "a task",
    "startTime": 1_700_000_000_000,
    "model": _MODEL,
    "contextWindowSize": 1_000_000,
    "tokenCount": 0,
    "tokenSamples": [0],
}
_EVENTS = {
    "StatusLine": EventSpec(
        kind=EventKind.STATUS_LINE,
        fields=_SESSION_FIELDS,
        variables={"CLAUDE_CODE_ENTRYPOINT": "cli", "COLUMNS": "120", "LINES": "40"},
        allows_async=False,
    ),
    "SubagentStatusLine": EventSpec(
        kind=EventKind.STATUS_LINE,
        fields={"columns": 114, "tasks": [_TASK]},
        variables={"CLAUDE_CODE_ENTRYPOINT": "cli"},
        allows_async=False,
    ),
}
# The keys that a test may give by a name alone, as in `model: Opus`.
_NAME_KEYS = {"model": ("id", "display_name"), "output_style": ("name",), "effort": ("level",)}


class _StatusLineInterpretation(ClaudeInterpretation):
    """Reads a status line's output as the text to show. After any exit status but 0, nothing is shown."""

    def run(self, exit_code: int | None, stdout: str, stderr: str, timed_out_after: float | None = None) -> None:
        if self.event not in _EVENTS:
            super().run(exit_code, stdout, stderr, timed_out_after)
            return
        self.read(exit_code, stdout, stderr)
        lines = [line.strip() for line in stdout.split("\n") if line.strip()]
        if timed_out_after is not None:
            self.crash = f"it timed out after {timed_out_after:g} s"
        elif exit_code != 0:
            reason = f": {quote(self.stderr, 200)}" if self.stderr else ""
            self.crash = self.crash or f"it exited with {exit_code}, so {self.title} shows nothing{reason}"
        else:
            shown = lines if self.event == "StatusLine" else map(self._row_in, lines)
            self.user_texts += map(without_escapes, shown)

    def _row_in(self, line: str) -> str:
        """Return what one line of output shows for a subagent."""
        try:
            row = json.loads(line)
            if isinstance(row["content"], str) and any(task["id"] == row["id"] for task in self.payload["tasks"]):
                return row["content"]
        except (ValueError, RecursionError, TypeError, KeyError):
            pass
        fix = 'print one {"id": ..., "content": ...} on each line, with the id of one of the tasks'
        self.report(INVALID_OUTPUT, f"the line {quote(line, 80)} is not shown", fix)
        return ""


class _StatusLineDialect(ClaudeDialect):
    def possible_fields(self, event: str) -> set[str]:
        if event not in _EVENTS:
            return super().possible_fields(event)
        occasional = _OCCASIONAL_FIELDS if event == "StatusLine" else ()
        return {"hook_event_name", *self.header, *_EVENTS[event].fields, *occasional}

    def complete_payload(self, payload: dict[str, Any], event: Payload, home: str) -> None:
        """Fill in what a test left out of the objects that it gave."""
        name, cwd = payload["hook_event_name"], payload["cwd"]
        if name == "StatusLine":
            defaults = _merged(_SESSION_FIELDS, {"workspace": {"current_dir": cwd, "project_dir": cwd}})
            for key, default in defaults.items():
                given = event.get(key, default)
                if key in _NAME_KEYS and isinstance(given, str):
                    given = dict.fromkeys(_NAME_KEYS[key], given)
                payload[key] = _merged(default, given)
            _balance_percentages(payload["context_window"], event.get("context_window"))
        elif name == "SubagentStatusLine" and isinstance(tasks := payload["tasks"], list):
            defaults = _TASK | {"cwd": cwd}
            payload["tasks"] = [_merged(defaults | {"id": f"a{n:016}"}, task) for n, task in enumerate(tasks, 1)]
        else:
            super().complete_payload(payload, event, home)


def _merged(default: Any, given: Any) -> Any:
    if not (isinstance(default, dict) and isinstance(given, dict)):
        return given
    for key in given.keys() - default.keys():
        # The real field would keep its default, and the status line be tested on something else.
        if meant := nearest(key, default.keys() - given.keys()):
            raise InvalidInput(unknown("status line field", key, [meant]), path=("event",))
    return default | {key: _merged(default.get(key), value) for key, value in given.items()}


def _balance_percentages(window: Any, given: Any) -> None:
    """Set the percentage that a test left out from the one that it gave, since a script may read either."""
    if not isinstance(given, dict):
        return
    for one, other in (("used_percentage", "remaining_percentage"), ("remaining_percentage", "used_percentage")):
        if one in given and other not in given:
            window[other] = 100 - given[one] if isinstance(given[one], int | float) else None


STATUS_LINES = dataclasses.replace(
    _StatusLineDialect(**vars(HOOKS)), events={**HOOKS.events, **_EVENTS}, output=_StatusLineInterpretation
)
