"""Hook entries of every type, for the tests of what each key of an entry does in a real CLI."""

import json
from dataclasses import dataclass, field

from support.hook_outputs import TOUCH

CALL = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": TOUCH["input"]}
DENY = {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "deny"}}
DENY["hookSpecificOutput"]["permissionDecisionReason"] = "Not here"
SAYS_NO = "echo ZQ''no >&2; exit 2"
PLAINEST = {
    "command": {"command": SAYS_NO},
    "http": {"url": "{server}/deny"},
    "mcp_tool": {"server": "s", "tool": "deny"},
    "prompt": {"prompt": "ZQcheck"},
    "agent": {"prompt": "ZQcheck"},
}
VALUES = ["block", "bash", "", 5, 0, 1.5, True, None, ["x"], [1], {"a": "b"}, {"a": 1}]
MCP_SERVER = f"""
import json, sys
for request in map(json.loads, sys.stdin):
    given = request.get("params", {{}})
    result = {{"tools": []}} if request["method"] == "tools/list" else {{"content": []}}
    if request["method"] == "initialize":
        result = {{**given, "capabilities": {{"tools": {{}}}}, "serverInfo": {{"name": "s", "version": "1"}}}}
    elif given.get("name") == "hang":
        continue
    elif given.get("name") == "fail":
        result["isError"] = True
    elif given.get("name") == "deny" or given.get("arguments") == {{"seen": "touch ran"}}:
        result["content"] = [{{"type": "text", "text": {json.dumps(DENY)!r}}}]
    if "id" in request:
        print(json.dumps({{"jsonrpc": "2.0", "id": request["id"], "result": result}}), flush=True)
"""


@dataclass
class Case:
    """A PreToolUse hook of this type with these keys, and whether the real CLI then keeps the call from running."""

    kind: str
    keys: dict
    blocks: bool
    also: dict = field(default_factory=dict)

    def __str__(self):
        return f"{self.kind}-{'-'.join(self.keys)}-{self.blocks}"

    def entry(self):
        return {"type": self.kind, **PLAINEST[self.kind], **self.also, **self.keys}
