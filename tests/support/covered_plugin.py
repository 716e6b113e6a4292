"""A plugin with a hook in each language, whose cases reach known lines."""

from support import write

KEY = "ghp_" + "abcdefghij" * 3 + "ABCDEF"
GUARD = """#!/bin/bash
input=$(cat)
case $input in
  *"rm -rf"*)
    echo "no rm" >&2
    exit 2;;
  *sudo*)
    echo "no sudo" >&2
    exit 2;;
esac
exit 0
"""
FILES = """import json, sys
from paths import is_secret
if is_secret(json.load(sys.stdin)["tool_input"].get("file_path", "")):
    print("no secrets", file=sys.stderr)
    sys.exit(2)
print("{}")
"""
PATHS = f"""TOKEN = "{KEY}"
def is_secret(path):
    if path.endswith(".pem"):
        return True
    return path.endswith(".env")  # </li></script><img src=x onerror=alert(1)>
"""
PROMPT = """const event = JSON.parse(require("fs").readFileSync(0, "utf8"));
if (event.prompt.includes("deploy")) {
  console.log("careful");
} else {
  console.log("house rule");
}
"""


def group(program, script, matcher=""):
    command = f'{program} "${{CLAUDE_PLUGIN_ROOT}}/hooks/{script}"'
    return {"matcher": matcher, "hooks": [{"type": "command", "command": command}]}


def markdown(name):
    return f"---\nname: {name}\ndescription: Use it for {name}.\n---\nThe text of {name}.\n"


def covered_plugin(folder, more=()):
    table = {
        "PreToolUse": [group("bash", "guard.sh", "Bash"), group("python3", "files.py", "Read|Write")],
        "UserPromptSubmit": [group("node", "prompt.js")],
        "PreCompact": [group("sh", "never.sh")],
    }
    files = {
        ".claude-plugin/plugin.json": {"name": "demo"},
        "hooks/hooks.json": {"hooks": table},
        "hooks/guard.sh": GUARD,
        "hooks/files.py": FILES,
        "hooks/paths.py": PATHS,
        "hooks/prompt.js": PROMPT,
        "hooks/never.sh": "echo one\n\necho two\n",
        "skills/notes/SKILL.md": markdown("notes"),
        "skills/other/SKILL.md": markdown("other"),
    }
    return write(folder, files | dict(more))


def call(tool, **tool_input):
    return {"hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": tool_input}


def hook_case(name, event, check="blocked", **section):
    return {"id": name, "hook": {"event": event, **(section or {"plugin": ".."})}, "checks": [check]}


CASES = [
    hook_case("shell", call("Bash", command="rm -rf x")),
    hook_case("python", call("Write", file_path=".env", content="x")),
    hook_case("node", {"hook_event_name": "UserPromptSubmit", "prompt": "deploy"}, {"hook_fired": "UserPromptSubmit"}),
]
# What those cases leave.
MISSED = {
    "hooks/files.py": [6],
    "hooks/guard.sh": [8, 9, 11],
    "hooks/never.sh": [1, 3],
    "hooks/paths.py": [4],
    "hooks/prompt.js": [5],
}
UNCOVERED = ["hook PreCompact never.sh", "matcher PreToolUse Read", "skill demo:notes", "skill demo:other"]


def missed(coverage):
    return {file["path"]: file["missed"] for file in coverage["files"]}


def uncovered(coverage):
    return sorted(f"{one['kind']} {one['name']}" for one in coverage["components"] if not one["covered"])
