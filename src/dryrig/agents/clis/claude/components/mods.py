"""The prompts and calls that raise the events of a mod."""

import re
from collections.abc import Sequence

from dryrig.agents.components import GREETING
from dryrig.agents.declarations import SAMPLE, Arguments
from dryrig.agents.hooks.portable import TOOLS
from dryrig.agents.plugin import Mod
from dryrig.llm.script import Call

_MAX_PROMPTS = 12
_MAX_CALLS = 80
_FILE = f"{{cwd}}/{SAMPLE}.txt"


def inputs(mod: Mod, texts: Sequence[str]) -> tuple[list[str], list[Call]]:
    """Return prompts and calls that hold the texts of a mod's source, for the tools that it names."""
    tools = [tool for tool in TOOLS if tool in texts] or ["Bash", "Write", "Read"]
    own_tools = [text for text in texts if re.fullmatch(r"mcp__[\w-]+__[\w-]+", text)]
    texts = [text for text in texts if text not in TOOLS and text not in mod.events and text not in own_tools]
    prompts = [GREETING]
    if "UserPromptSubmit" in mod.hook_events:
        prompts += [text for text in texts if not text.lstrip().startswith(("/", "!"))][:_MAX_PROMPTS]
    if "command.run" in mod.events:
        prompts += [f"/{text}" for text in texts if re.fullmatch(r"[a-z][\w-]+", text)][:_MAX_PROMPTS]
    calls = [Call(tool, {}) for tool in own_tools]
    if mod.hook_events & {"PreToolUse", "PermissionRequest"}:
        calls += [call for text in (SAMPLE, *texts) for tool in tools for call in _calls_with(tool, text)]
    return prompts, calls[:_MAX_CALLS]


def _calls_with(tool: str, text: str) -> list[Call]:
    spec = TOOLS[tool]
    if spec.path_key:
        path = text + SAMPLE if text.endswith("/") else text
        keys = {spec.path_key: path} | ({spec.content_key: text} if spec.content_key else {})
        return [Call(tool, {**spec.sample_input, **keys})]
    if tool == "WebFetch" and "://" not in text:
        text = f"https://{text}"
    return [Call(tool, {**spec.sample_input, spec.target_key: text})]


def harmless_run(mod: Mod) -> Arguments:
    """Return a run whose calls are carried out, for the hooks that follow a call or end a turn."""
    script = [
        {"tool": "Bash", "input": {"command": f"echo {SAMPLE}"}},
        {"tool": "Write", "input": {"file_path": _FILE, "content": "old\n"}},
        {"tool": "Read", "input": {"file_path": _FILE}},
        {"tool": "Edit", "input": {"file_path": _FILE, "old_string": "old", "new_string": "new"}},
    ]
    if mod.hook_events & {"SubagentStart", "SubagentStop"}:
        script.append({"tool": "Agent", "input": dict(TOOLS["Agent"].sample_input)})
    prompts = [GREETING, "/compact"] if mod.hook_events & {"PreCompact", "PostCompact"} else [GREETING]
    return {"prompt": prompts, "script": script, "allowed_tools": [str(call["tool"]) for call in script]}
