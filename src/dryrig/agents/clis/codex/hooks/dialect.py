"""Codex's hook dialect, with what it sends to a hook and how it starts one."""

import contextlib
import os
import pwd
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from dryrig.agents.clis.codex.hooks import matchers
from dryrig.agents.clis.codex.hooks.event_specs import EVENTS
from dryrig.agents.clis.codex.hooks.output import CodexInterpretation
from dryrig.agents.clis.codex.hooks.session_file import CodexTranscriptWriter
from dryrig.agents.clis.codex.hooks.tool_map import PATCH, TOOLS
from dryrig.agents.clis.codex.limits import MISSING_EVENTS
from dryrig.agents.hooks.dialect import HookDialect, HookSite, LaunchRules, Payload
from dryrig.agents.plugin import Hook
from dryrig.core.errors import InvalidInput
from dryrig.sandbox.home import ConfigFolder

if TYPE_CHECKING:
    from dryrig.sandbox.workspace import Workspace

# The input keys of which a test must give one, for the tools whose calls are translated.
_NEEDED_INPUT = {
    **dict.fromkeys(("Bash", "exec_command"), ("command", "cmd")),
    **dict.fromkeys(("Write", "Edit"), ("file_path",)),
    PATCH: ("command", "input", "file_path"),
}
# Codex resumes a file only if its name has a time.
_ROLLOUT = "sessions/rollout-2026-01-01T00-00-00-{session}.jsonl"
# The files that the CLI itself writes into its folder.
_OWN_FILES = (
    *("dryrig-*", "*_[0-9].sqlite*", "installation_id", ".sandbox_migration", "sessions", "thread-writer-locks"),
    *("skills/.system", "shell_snapshots", "tmp", ".tmp", "markets"),
    # Python and uv leave these beside a plugin's code, which Codex always copies here.
    *("plugins/cache/*/__pycache__", "plugins/cache/*/.venv", "plugins/cache/*/uv.lock"),
)


class CodexDialect(HookDialect):
    """The parts of Codex's dialect that are not data."""

    diagnose_matcher = matchers.diagnose_matcher

    def search(self, pattern: str, name: str) -> bool:
        return matchers.compile_pattern(pattern)(name)

    def check_call(self, tool: str, tool_input: Payload | None) -> list[str]:
        needed = _NEEDED_INPUT.get(tool)
        if tool_input is not None and needed and not any(isinstance(tool_input.get(key), str) for key in needed):
            raise InvalidInput(f"{tool} needs {needed[0]!r}, as text, in its tool_input", path=("tool_input",))
        if tool in self.tools.specs and self.tools.specs[tool].is_patch:
            return [f"Codex sends {tool} as {PATCH}, with the patch in tool_input.command and no file_path"]
        return []

    def command_line(self, hook: Hook, env: Mapping[str, str], site: HookSite) -> list[str]:
        # Codex replaces a plugin's variables in the text when they have braces, even between single quotes.
        folders = {name: env[name] for name in self.launch.plugin_variables if site.plugin_root}
        command = re.sub(r"\$\{(\w+)\}", lambda found: folders.get(found[1], found[0]), hook.command)
        return [account_shell(site.workspace), "-c", command]


def account_shell(workspace: "Workspace") -> str:
    """Return the shell of the user's account, which Codex uses whatever $SHELL says."""
    if not workspace.sandboxed:
        with contextlib.suppress(KeyError):
            shell = pwd.getpwuid(os.getuid()).pw_shell
            if os.path.basename(shell) in ("bash", "zsh", "sh") and os.path.isfile(shell):
                return shell
    return workspace.environment()["SHELL"]


HOOKS = CodexDialect(
    title="Codex",
    events=EVENTS,
    missing_events=MISSING_EVENTS,
    tools=TOOLS,
    config_folder=ConfigFolder(".codex", _OWN_FILES),
    launch=LaunchRules(
        variables={"CODEX_HOME": "{state}"},
        plugin_variables={
            "PLUGIN_ROOT": "{plugin_root}",
            "PLUGIN_DATA": "{plugin_data}",
            "CLAUDE_PLUGIN_ROOT": "{plugin_root}",
            "CLAUDE_PLUGIN_DATA": "{plugin_data}",
        },
        plugin_data="plugins/data/{plugin}-local",
    ),
    output=CodexInterpretation,
    header=("session_id", "turn_id", "transcript_path", "cwd"),
    transcript_path=_ROLLOUT,
    subagent_transcript_path=_ROLLOUT,
    transcript_writer=CodexTranscriptWriter,
    regex_syntax="Rust",
    starts_duplicates=True,
    last_rewrite_wins=True,
    zero_timeout=1.0,
)
