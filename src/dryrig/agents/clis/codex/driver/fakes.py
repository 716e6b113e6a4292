"""What Codex must be told for a run's fakes to take the place of the real programs and servers."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from dryrig.agents.clis.codex.driver.settings import merge_tables, to_toml
from dryrig.agents.clis.codex.hooks.dialect import account_shell
from dryrig.agents.driver import RunContext
from dryrig.core.errors import InvalidInput
from dryrig.files.parsed import MAX_BYTES
from dryrig.files.validation import convert
from dryrig.sandbox.trees import read_regular_file

if TYPE_CHECKING:  # A run without fakes does not import them.
    from dryrig.agents.world.fakes import Fakes

_PROJECT_CONFIG = ".codex/config.toml"
_OWN_GIT_CALL = ["git", "-c", "safe.bareRepository=explicit"]


def configure_fakes(run: RunContext, fakes: Fakes, config: dict[str, Any], recorder: str) -> dict[str, Any]:
    """Add the fakes to the run's inline `config`. Return their servers, which must also override the project's.

    `recorder` is the value of BASH_ENV that Codex starts with. The plugins must have been read.
    """
    uses_bash = account_shell(run.workspace).endswith("/bash")

    def is_own_call(argv: Sequence[str], env: Mapping[str, str]) -> bool:
        # The recorder replaces BASH_ENV in every hook and command that bash runs, and servers do not inherit it.
        return env.get("BASH_ENV") == recorder and (uses_bash or list(argv[:3]) == _OWN_GIT_CALL)

    fakes.programs.is_cli_call = is_own_call
    # The recorder puts the fakes first on PATH, so it must run even if a policy limits what commands inherit.
    config |= merge_tables({"shell_environment_policy": {"set": {"BASH_ENV": recorder}}}, config)

    # A server in the configuration overrides a plugin's server of the same name.
    faked = {server.name: name for name, _, server in fakes.replaced_servers(run.plugins)}
    faked |= {name: name for name in fakes.server_names if name not in faked.values()}
    _remove_remote_servers(run, list(faked))
    servers = {}
    for key, name in faked.items():
        if not re.fullmatch(r"[\w-]+", key):
            raise InvalidInput(f"fake_mcp: Codex allows no server named {key!r}", path=("fake_mcp", name))
        plugin = plugin_of_fake(run, key)
        listed_as = f"plugin:{plugin}:{key}" if plugin else key
        servers[key] = {**fakes.server_config(name, listed_as), "cwd": run.workspace.inner_project}
    inline = convert(config.get("mcp_servers", {}), dict[str, dict[str, Any]], "settings.mcp_servers")
    config["mcp_servers"] = {name: fakes.with_path(server) for name, server in inline.items()} | servers
    return servers


def plugin_of_fake(run: RunContext, server_name: str) -> str:
    """Return the plugin whose server a fake replaces under this name, or "". Traces keep that plugin in the names."""
    replaced = run.fakes.replaced_servers(run.plugins) if run.fakes else ()
    own = (plugin.name for _, plugin, server in replaced if server.name == server_name and server.scope == "plugin")
    return next(own, "")


def _remove_remote_servers(run: RunContext, names: Sequence[str]) -> None:
    """Take servers with a `url` out of the project's copy: Codex merges a fake into them, and rejects the result."""
    try:
        config = tomllib.loads(read_regular_file(run.workspace.locate(_PROJECT_CONFIG), MAX_BYTES) or "")
        remote = [name for name in names if "url" in config["mcp_servers"].get(name, {})]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return
    if remote:
        config["mcp_servers"] = {name: table for name, table in config["mcp_servers"].items() if name not in remote}
        run.workspace.write_files({_PROJECT_CONFIG: to_toml(config)})
