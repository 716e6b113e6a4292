"""The files and servers on the host that a run's inline hooks and MCP servers need, and the sandbox must allow."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shlex
import string
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from dryrig.agents.command_lines import SCRIPT_ENDING, script_position
from dryrig.agents.spec import AgentSpec
from dryrig.config import find_config
from dryrig.core.endpoints import Endpoint, parse_endpoint
from dryrig.core.events import HookFiring
from dryrig.core.file_references import mentions_in
from dryrig.core.shell_words import WRITE_TO, actions, unquoted
from dryrig.core.trace import Trace
from dryrig.sandbox.bubblewrap import shows
from dryrig.sandbox.mounts import contains_home, is_system
from dryrig.sandbox.trees import read_regular_file

MAX_PATHS = 200

_MAX_SCRIPT_BYTES = 2**20
_USES_PARENT_FOLDER = re.compile(r"""\.parents?\b|dirname.*dirname|['"]\.\./?['"]""")
_LOCAL_URL = re.compile(r"https?://((?:localhost|127\.0\.0\.1):[1-9]\d{0,4})(?:/|$)")
_ASSIGNMENT = re.compile(r"""(?<![\w-])([A-Za-z_]\w*)=((?:'[^']*'|"[^"]*"|[^\s;&|'"])+)""")
_SHELL_SCRIPT = re.compile(r"#!.*sh\b")
_MISSING = re.compile(r".*(?:not found|No such file|Cannot find module|cannot open).*")
_PATH = re.compile(r"""(?<![\w.])/[^:'"\n]+""")
_MODULE_ENDINGS = (".py", "/__init__.py", ".js", ".mjs", ".cjs", ".ts", ".json", ".rb", ".pm")
_JAVASCRIPT = (".js", ".mjs", ".cjs", ".ts", ".mts")
_AGENT_FOLDERS = (".claude", ".codex", ".agents", ".claude-plugin")


def needed_host_files(spec: AgentSpec) -> list[Path]:
    """Return the scripts that the spec names by absolute path, and the nearby files that those scripts name."""
    scripts: list[Path] = []
    arguments: list[Path] = []
    detours: list[Path] = []
    for line, folder, variables in _command_lines(spec):
        variables = variables | {name: unquoted(value) for name, value in _ASSIGNMENT.findall(line)}
        for command in actions(line):
            words = [string.Template(word).safe_substitute(variables) for word in command]
            if words[0] == "cd" and words[1:]:
                folder = os.path.join(folder, words[1])
            elif words[0] != WRITE_TO:
                scripts += _started_by(words, folder, variables)
                arguments += _files([word.rpartition("=")[2] for word in words[1:]], folder)
                paths = (Path(folder, word.rpartition("=")[2]) for word in words)
                detours += [path for path in paths if ".." in path.parts and os.path.exists(path)]
    # A file that the script itself uses is what a guard protects, not what a hook needs.
    script_text = repr(spec.steps)
    data = []
    if spec.sandbox != "strict":
        # After an unknown launcher, a script can be recognised only by its name.
        scripts += [path for path in arguments if SCRIPT_ENDING.search(path.name) and str(path) not in script_text]
        data = [path for path in arguments if _is_test_data(path, spec)]
    needed = (path for path in [*data, *_with_dependencies(scripts)] if path in scripts or str(path) not in script_text)
    shown = list(dict.fromkeys(needed))[:MAX_PATHS]
    # A path such as {here}/../guard.sh also needs the folder that it passes through.
    return shown + [path for path in dict.fromkeys(detours) if Path(os.path.normpath(path)) in shown]


def hidden_file_notes(trace: Trace, shown: Iterable[Path]) -> Iterator[str]:
    """Yield a note for each file that a hook missed only because the sandbox does not show it."""
    error_outputs = (firing.stderr or "" for firing in trace.of_type(HookFiring) if firing.effect.crash)
    missed = {path for text in error_outputs for line in _MISSING.findall(text) for path in _PATH.findall(line)}
    for path in sorted(missed - set(map(str, shown))):
        if os.path.isfile(path) and not shows(os.path.realpath(path)):
            yield f"the sandbox hides {path} from a hook that needs it; list its folder under [sandbox] read"


def local_servers(spec: AgentSpec) -> tuple[Endpoint, ...]:
    """Return the servers on this machine that the spec's `http` hooks and MCP servers name."""
    named = (_LOCAL_URL.match(str(entry.get("url", ""))) for entry in _entries(spec))
    return tuple(dict.fromkeys(parse_endpoint(found[1]) for found in named if found))


def inline_commands(spec: AgentSpec) -> list[str]:
    """Return the command lines of the spec's own hooks, status line and MCP servers."""
    return list(dict.fromkeys(filter(None, map(_command_of, _entries(spec)))))


def _entries(spec: AgentSpec) -> Iterator[Mapping[str, Any]]:
    """Yield every mapping in the inline settings, the MCP servers and the JSON files."""
    return _mappings([spec.settings, spec.mcp_servers, *_json_files(_given_files(spec))])


def _given_files(spec: AgentSpec) -> dict[str, Any]:
    return spec.world.project_files | (spec.world.home or {})


def _json_files(files: Mapping[str, Any]) -> Iterator[Any]:
    for name, content in files.items():
        if name.endswith(".json"):
            with contextlib.suppress(ValueError, RecursionError):
                yield json.loads(content) if isinstance(content, str | bytes) else content


def _mappings(value: Any) -> Iterator[Mapping[str, Any]]:
    if isinstance(value, Mapping):
        yield value
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from _mappings(item)


def _command_lines(spec: AgentSpec) -> Iterator[tuple[str, str, dict[str, str]]]:
    """Yield each entry's command as one line, and each shell script in `files`, with its folder and its variables."""
    shared = spec.env | _variables(spec.settings)
    for entry in _entries(spec):
        if line := _command_of(entry):
            yield line, str(entry.get("cwd", "")), shared | _variables(entry)
    for content in _given_files(spec).values():
        if isinstance(content, str) and _SHELL_SCRIPT.match(content):
            yield content, "", shared


def _command_of(entry: Mapping[str, Any]) -> str:
    command, args = entry.get("command"), entry.get("args")
    if not isinstance(command, str):
        return ""
    return shlex.join([command, *map(str, args)]) if isinstance(args, list | tuple) else command


def _variables(table: Mapping[str, Any]) -> dict[str, str]:
    env = table.get("env")
    return {name: str(value) for name, value in env.items()} if isinstance(env, Mapping) else {}


def _started_by(words: list[str], folder: str, variables: Mapping[str, str]) -> Iterator[Path]:
    """Yield the program, which may be on the test's own PATH, and the script or module that it runs."""
    yield from _files([words[0], words[script_position(words) or 0]], folder)
    if "/" not in words[0]:
        for entry in variables.get("PATH", "").split(os.pathsep):
            yield from _files(words[:1], entry)
    if "-m" in words[:-1]:
        steps = words[words.index("-m") + 1].split(".")
        packages = ["/".join(steps[:end]) for end in range(1, len(steps) + 1)]
        names = [package + ending for package in packages for ending in (".py", "/__init__.py", "/__main__.py")]
        for entry in (folder, *variables.get("PYTHONPATH", "").split(os.pathsep)):
            yield from _files(names, entry)


def _files(words: list[str], folder: str) -> list[Path]:
    paths = (os.path.normpath(os.path.join(folder, word)) for word in words if word)
    return [Path(path) for path in paths if os.path.isabs(path) and os.path.isfile(path) and not is_system(path)]


def _is_test_data(path: Path, spec: AgentSpec) -> bool:
    real = path.resolve()
    roots = (folder.resolve() for folder in (find_config().root, spec.case_folder) if folder)
    containing = (root for root in roots if real.is_relative_to(root) and not contains_home(root))
    return any(not _is_hidden(real.relative_to(root).parts) for root in containing)


def _is_hidden(steps: tuple[str, ...]) -> bool:
    return any(step.startswith(".") and step not in (".", "..", *_AGENT_FOLDERS) for step in steps)


def _with_dependencies(scripts: list[Path]) -> list[Path]:
    """Return the scripts with the nearby files that their text names, such as libraries and data, recursively."""
    found = dict.fromkeys(scripts)
    unread = list(found)
    while unread and len(found) < MAX_PATHS:
        for dependency in _dependencies(unread.pop()):
            if dependency not in found and not contains_home(dependency) and not is_system(str(dependency)):
                found[dependency] = None
                unread.append(dependency)
    return list(found)


def _dependencies(script: Path) -> Iterator[Path]:
    if (script.parent.parent / "pyvenv.cfg").is_file():
        yield script.parent.parent
        return
    if script.suffix in _JAVASCRIPT:
        beside = (folder / name for folder in script.parents for name in ("package.json", "node_modules"))
        yield from filter(os.path.exists, beside)
    text = read_regular_file(script.resolve(), _MAX_SCRIPT_BYTES) or ""
    named = mentions_in(text)
    folder = script.resolve().parent
    # A script may also reach its project's other folders through its parent, with no `..` in a path.
    bases = [folder, folder.parent] if _USES_PARENT_FOLDER.search(text) else [folder]
    for base in bases:
        yield from filter(os.path.isfile, _existing_paths(base, named.paths))
        yield from filter(os.path.isdir, _existing_paths(base, named.folders))
        modules = (module + ending for module in (*named.modules, *named.folders) for ending in _MODULE_ENDINGS)
        yield from filter(os.path.isfile, _existing_paths(base, modules))
    if named.includes_computed:
        with contextlib.suppress(OSError):
            yield from _existing_paths(folder, (name for name in os.listdir(folder) if SCRIPT_ENDING.search(name)))


def _existing_paths(base: Path, relative_paths: Iterable[str]) -> Iterator[Path]:
    """Yield each path that exists relative to `base`, unless it is hidden or directly in the home folder."""
    for word in sorted(relative_paths):
        steps = tuple(step for step in word.split("/") if step not in ("", "."))
        if steps and steps[-1] != ".." and not _is_hidden(steps):
            path = Path(os.path.normpath(base.joinpath(*steps)))
            if os.path.exists(path) and not contains_home(path.parent):
                yield path
