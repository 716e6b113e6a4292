"""`SESSIONS`: how Claude Code records a session, under ~/.claude/projects."""

import json
import re

from dryrig.agents.clis.claude.sessions.reader import read_session
from dryrig.agents.clis.claude.sessions.rows import is_transcript_row
from dryrig.agents.recorded_session import RecordedCall, SessionFormat

_BUILT_IN_AGENTS = ("general-purpose", "claude", "Explore", "Plan", "statusline-setup")
_DESCRIPTION = "A placeholder for the session's own."


def _placeholder(kind: str, name: str) -> dict[str, str]:
    if not re.fullmatch(r"\w[\w.-]*(:\w[\w.-]*)*", name) or (kind == "agent" and name in _BUILT_IN_AGENTS):
        return {}
    # A command in a subfolder is named `folder:name`, as a plugin's is.
    path = f".claude/{'agents' if kind == 'agent' else 'commands'}/{name.replace(':', '/')}.md"
    name_line = f"name: {json.dumps(name)}\n" if kind == "agent" else ""
    return {path: f"---\n{name_line}description: {_DESCRIPTION}\n---\n{_DESCRIPTION}\n"}


def _rule_for(call: RecordedCall) -> str:
    if call.name == "Bash":
        command = re.sub(r"[\\()]", r"\\\g<0>", str(call.input.get("command")).strip())
        return f"Bash({command})"
    if call.name in ("Read", "Edit", "Write"):
        # An absolute path takes two slashes, and rules for Edit cover Write too.
        path = re.sub("^/", "//", str(call.input.get("file_path"))).replace("{cwd}/", "./")
        return f"{'Read' if call.name == 'Read' else 'Edit'}({path})"
    return call.name


SESSIONS = SessionFormat(is_transcript_row, read_session, _placeholder, _rule_for)
