"""`SESSIONS`: how Claude Code records a session, under ~/.claude/projects."""

import json
import re

from dryrig.agents.clis.claude.sessions.reader import read_session
from dryrig.agents.clis.claude.sessions.rows import is_transcript_row
from dryrig.agents.loader.common_format import MANIFEST
from dryrig.agents.recorded_session import RecordedCall, SessionFormat

_BUILT_IN_AGENTS = ("general-purpose", "claude", "Explore", "Plan", "statusline-setup")
_TEXT = "A placeholder for the session's own."


def _placeholder(kind: str, name: str) -> dict[str, str]:
    if not re.fullmatch(r"\w[\w.-]*(:\w[\w.-]*)*", name) or (kind == "agent" and name in _BUILT_IN_AGENTS):
        return {}
    if kind != "agent":
        # A command in a subfolder is named `folder:name`, as a plugin's is.
        return {f".claude/commands/{name.replace(':', '/')}.md": f"---\ndescription: {_TEXT}\n---\n{_TEXT}\n"}
    plugin, _, agent = name.rpartition(":")
    text = f"---\nname: {json.dumps(agent)}\ndescription: {_TEXT}\n---\n{_TEXT}\n"
    if not plugin:
        return {f".claude/agents/{agent}.md": text}
    # Only a plugin's agent can have such a name, and a project may keep a plugin among its skills.
    plugin, *folders = plugin.split(":")
    root = f".claude/skills/{plugin}"
    return {
        f"{root}/{MANIFEST}": json.dumps({"name": plugin}),
        "/".join([root, "agents", *folders, f"{agent}.md"]): text,
    }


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
