"""The globs of Claude Code's path rules and scoped instructions: a path that one means, and the files that it has."""

import os
import re
from collections.abc import Iterable

from dryrig.agents.clis.claude.hooks.permission_rules import path_matches
from dryrig.agents.declarations import SAMPLE

BRACES = re.compile(r"\{([^{},]*+(?:,[^{},]*+)++)\}")
GROUP = re.compile(r"[@+]?\(([^()|]++(?:\|[^()|]++)++)\)")
_WILDCARD = re.compile(r"\\(.)|\[([!^]?)([^\]/])[^\]/]*+\]|(\*++)|\?")
_MAX_ALTERNATIVES = 64


def alternatives(glob: str) -> list[str]:
    """Return the globs that `{a,b}` stands for."""
    done: list[str] = []
    pending = [glob]
    while pending and len(done) < _MAX_ALTERNATIVES:
        text = pending.pop(0)
        if found := BRACES.search(text):
            pending[:0] = [text[: found.start()] + part.strip() + text[found.end() :] for part in found[1].split(",")]
        else:
            done.append(text)
    return done


def with_braces(glob: str) -> str:
    """Return a glob with `{a,b}` in place of `(a|b)`."""
    return GROUP.sub(lambda found: "{" + found[1].replace("|", ",") + "}", glob)


def sample_path(glob: str) -> str:
    """Return the path of a file that a glob means."""

    def fill(found: re.Match[str]) -> str:
        escaped, negation, first, stars = found.groups()
        return escaped or (SAMPLE if stars else first if first and not negation else "_")

    path = _WILDCARD.sub(fill, alternatives(glob)[0])
    return path + SAMPLE if path.endswith("/") else path


def first_match(glob: str, files: Iterable[str]) -> str | None:
    """Return the first of these relative paths that a glob matches."""
    # A folder's name alone matches at any depth, with or without this ending.
    pattern = glob.removesuffix("/**") or "**"
    literal = max(re.split(r"[/\\]|\[[^\]]*+\]|[*?]", pattern.removeprefix("./").lower()), key=len)
    return next(
        (name for name in files if literal in name.lower() and path_matches(pattern, f"/{name}", "/", "")), None
    )


def escape_brackets(glob: str, files: Iterable[str]) -> tuple[str, str] | None:
    """If brackets in a glob are part of a file's name, as in `app/[id]`, return the glob that says so, and the file."""
    escaped = re.sub(r"(?<!\\)[\[\]]", r"\\\g<0>", glob)
    if escaped == glob:
        return None
    file = first_match(re.sub(r"(?<!\\)[\[\]]", r"[\g<0>]", glob), files)
    return (escaped, file) if file else None


def literal_folder(glob: str) -> str:
    """Return the folders of a glob that come before its first wildcard."""
    return os.path.dirname(re.split(r"[*?\[{\\]", glob.removeprefix("./").lstrip("/"))[0])
