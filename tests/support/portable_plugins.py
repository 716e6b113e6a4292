"""Plugins for both CLIs: one that is portable, and one with a difference in every part."""

import json

SERVER = """\
import json, sys
INFO = {"name": "notes", "version": "1"}
ANSWERS = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": INFO},
    "tools/list": {"tools": [{"name": "echo", "inputSchema": {"type": "object"}}]},
}
for line in sys.stdin:
    message = json.loads(line)
    if "id" in message:
        result = ANSWERS.get(message["method"], {})
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
"""
_FROM_THE_ROOT = {"mcpServers": {"notes": {"command": "python3", "args": ["${CLAUDE_PLUGIN_ROOT}/server.py"]}}}


def markdown(description, body="Write it down.", **fields):
    header = "".join(f"{key}: {value}\n" for key, value in {"description": description, **fields}.items())
    return f"---\n{header}---\n{body}\n"


def with_hooks(*declared):
    """Each of `declared` is an event, a matcher, a script's name and its text, and then further keys of its entry."""
    table, files = {}, {}
    for event, matcher, name, text, *keys in declared:
        entry = {"type": "command", "command": f'"${{CLAUDE_PLUGIN_ROOT}}/hooks/{name}"', **(keys[0] if keys else {})}
        table.setdefault(event, []).append({"matcher": matcher, "hooks": [entry]})
        files[f"hooks/{name}"] = f"#!/bin/sh\n{text}\n"
    return {".claude-plugin/plugin.json": {"name": "demo"}, "hooks/hooks.json": {"hooks": table}, **files}


def when(word, then):
    return f"if grep -q '{word}'; then\n  {then}\nfi"


def answer(event="PreToolUse", top=(), **specific):
    return f"echo '{json.dumps({'hookSpecificOutput': {'hookEventName': event, **specific}, **dict(top)})}'"


PORTABLE = {
    **with_hooks(
        ("PreToolUse", "Bash|Write|Edit", "guard.sh", when("secrets.txt", "echo 'That is off limits.' >&2; exit 2")),
        ("SessionStart", "", "brief.sh", answer("SessionStart", additionalContext="Answer in plain words.")),
    ),
    "skills/notes/SKILL.md": markdown("Use for release notes."),
    "commands/greet.md": markdown("Greets the user."),
    ".mcp.json": _FROM_THE_ROOT,
    ".codex-plugin/plugin.json": {
        "name": "demo",
        "mcpServers": {"notes": {"command": "python3", "args": ["server.py"], "cwd": "."}},
    },
    "server.py": SERVER,
}

_DENY = {"permissionDecision": "deny", "permissionDecisionReason": "Not here."}
_BY_PATH = """path=$(sed -n 's/.*"file_path":"\\([^"]*\\)".*/\\1/p')
case "$path" in *secrets.txt) echo 'That is off limits.' >&2; exit 2;; esac"""
UNPORTABLE = {
    **with_hooks(
        ("PreToolUse", "Bash", "mute.sh", when("make deploy", "exit 2")),
        ("PreToolUse", "Bash", "bare.sh", when("make clean", answer(permissionDecision="deny"))),
        ("PreToolUse", "Bash", "ask.sh", when("make reset", answer(**{**_DENY, "permissionDecision": "ask"}))),
        ("PreToolUse", "Bash", "stray.sh", when("make purge", answer(top={"version": 1}, **_DENY))),
        ("PreToolUse", "Write", "path.sh", _BY_PATH),
        (
            "SessionStart",
            "",
            "root.sh",
            'test -n "$CLAUDE_PROJECT_DIR" && echo "Always answer in plain words."; exit 0',
        ),
        ("SubagentStart", "", "plain.sh", "echo 'Always keep your answers short.'"),
        ("Notification", "", "bell.sh", "date >>rung.log"),
    ),
    "agents/checker.md": markdown("Checks the work.", name="checker"),
    "commands/greet.md": markdown("Greets someone.", "Greet $ARGUMENTS."),
    ".mcp.json": _FROM_THE_ROOT,
    "server.py": SERVER,
}
NARROWED = with_hooks(
    ("PreToolUse", "Bash", "push.sh", "echo 'No pushing.' >&2; exit 2", {"if": "Bash(git push *)"}),
    ("Stop", "", "nag.sh", """echo '{"decision": "block", "reason": "Run the tests."}'"""),
)
