"""The programs and packages that a hook needs from a user's machine, and that the sandbox may lack."""

from __future__ import annotations

import re
from pathlib import Path

from dryrig.agents.registry import CLIS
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
_DEPENDENCY_FILES = ("package.json", "requirements.txt", "pyproject.toml", "hooks/requirements.txt", "README.md")


def intended_interpreter(name: str) -> str | None:
    """Return the interpreter that `name` is a typo for.

    Only a dropped, doubled or swapped letter counts, since `dash`, `cython` and `denon` are programs too.
    """
    if name in COMMON_PROGRAMS or name in _INTERPRETERS or len(name) < len("bash"):
        return None
    for known in _INTERPRETERS:
        for index, letter in enumerate(known):
            head, tail = known[:index], known[index + 1 :]
            if name in (head + tail, head + letter + letter + tail, head + tail[:1] + letter + tail[1:]):
                return known
    return None


def is_declared(name: str, root: Path) -> bool:
    """Return whether the plugin lists a program or package as one that its users must install."""
    texts = (read_regular_file(root / file, 2**20) or "" for file in _DEPENDENCY_FILES)
    return any(re.search(rf"(?i)(?<![a-z])(?:py|python-)?{re.escape(name)}\b", text) for text in texts)
