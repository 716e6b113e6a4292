"""What a hook needs from a user's machine, and the sandbox may lack: programs, packages, secrets and files."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path

from dryrig.agents.registry import CLIS
from dryrig.audit.hooks.source import Source
from dryrig.sandbox.trees import read_regular_file

# Programs that many users have. Any other name may as well be a mistake.
_COMMON = """jq yq git gh node nodejs npm npx pnpm yarn bun bunx deno tsx ts-node tsc python python3 py pip pip3 uv uvx
    pipx poetry ruff black isort mypy pyright flake8 pylint pytest prettier eslint biome jest vitest ruby bundle rubocop
    perl php composer go gofmt goimports golangci-lint cargo rustfmt java mvn gradle dotnet swift dart flutter mix make
    just cmake clang-format docker kubectl helm terraform aws gcloud az curl wget nc rg fd bc sqlite3 psql shellcheck
    shfmt gitleaks semgrep trufflehog pre-commit direnv mise tmux osascript afplay say open pbcopy terminal-notifier
    notify-send paplay aplay espeak xdg-open powershell powershell.exe pwsh cmd cygpath zsh fish code
    gtimeout gdate md5 shasum uuidgen lsof ps pgrep"""
COMMON_PROGRAMS = frozenset((*_COMMON.split(), *CLIS))
_INTERPRETERS = ("python3", "python", "bash", "node", "ruby", "perl", "deno")
ANY_PROJECT_HAS = re.compile(
    rf"(?i)package\.json|readme|(?:agents|{'|'.join(CLIS)})\.md|pyproject|changelog|license|\."
)
_BUILT_IN = """if then else elif fi for while until do done case esac in function select time exit return break continue
    set unset export local readonly declare typeset shift trap eval exec source cd pwd read echo printf test true false
    command builtin type hash wait kill umask ulimit alias let getopts shopt mapfile readarray pushd popd disown"""
_SHELL_WORDS = frozenset(_BUILT_IN.split())
_IN_SHELL = re.compile(
    r"(?:^|[|;&`({]|\b(?:then|do|else|if|elif|while|exec|xargs)\s|!\s)[ \t]*+(?:\w+=[\w./-]*[ \t]+)?"
    r"(?=([a-zA-Z][\w.+-]{1,40})(?:[\s;|)`]|$))",
    re.MULTILINE,
)
_IN_CODE = re.compile(
    r"""\b(?:run|call|check_output|check_call|Popen|popen|system|exec|execFile|spawn)(?:Sync)?\(\s*\[?\s*f?["'`]"""
    r"([a-zA-Z][\w.+-]{1,40})[\s\"'`]"
)
# A stand-in for one of these would send a portable script down its branch for Windows.
_OF_WINDOWS = ("cygpath", "wslpath", "py", "cmd", "cmd.exe", "powershell.exe")
_MAX_PROGRAMS = 200
_PACKAGE_LISTS = ("package.json", "requirements.txt", "pyproject.toml", "hooks/requirements.txt", "README.md")


def absent_programs(source: Source, search_path: str, root: Path) -> list[str]:
    """The words in `source` that may be programs and are not installed. Only a run tells which of them are called."""
    names: dict[str, None] = {}
    for script in source.scripts:
        if script.language != "data":
            names |= dict.fromkeys((_IN_SHELL if script.language == "shell" else _IN_CODE).findall(script.text))
    names |= dict.fromkeys(re.findall(r"\bcommand -v ([a-zA-Z][\w.+-]{1,40})", source.text))
    unknown = [name for name in names if name not in _SHELL_WORDS and name not in _OF_WINDOWS][:_MAX_PROGRAMS]
    return [name for name in unknown if not shutil.which(name, path=search_path) and not (root / "bin" / name).exists()]


def meant_interpreter(name: str) -> str | None:
    """The interpreter that `name` is, but for one letter that is left out, doubled or swapped with the next."""
    if name in COMMON_PROGRAMS or name in _INTERPRETERS or len(name) < len("bash"):
        return None
    for known in _INTERPRETERS:
        typos = {known[:at] + letter * times + known[at + 1 :] for at, letter in enumerate(known) for times in (0, 2)}
        typos |= {known[:at] + known[at + 1] + known[at] + known[at + 2 :] for at in range(len(known) - 1)}
        if name in typos:
            return known
    return None


def is_looked_for(program: str, source: Source) -> bool:
    """Whether the hook asks if `program` is installed, and so expects that it may not be."""
    return source.has(rf"""(?:command -v|which|type(?: -\w)?|hash|[eE]xists)[\s("']+{re.escape(program)}\b""")


def is_declared(name: str, root: Path) -> bool:
    """Whether the plugin lists a program or package as one that its users install."""
    texts = (read_regular_file(os.path.join(root, file), 2**20) or "" for file in _PACKAGE_LISTS)
    return any(re.search(rf"(?i)(?<![a-z])(?:py|python-)?{re.escape(name)}\b", text) for text in texts)
