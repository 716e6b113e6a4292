"""Contents for a text file that a hook misses: the repository's own example of it, or the keys that the hook names."""

from __future__ import annotations

import contextlib
import functools
import posixpath
import re
from collections.abc import Iterable, Iterator

from dryrig.explore.scenario import SESSION_ID
from dryrig.explore.script import Script
from dryrig.explore.sources import Sources
from dryrig.sandbox.trees import TooManyEntries, walk

_MAX_ENTRIES, _MAX_EXAMPLES, _MAX_LENGTH, _MAX_KEYS = 5_000, 2, 20_000, 12
# Only such a file is meant to be shown: the real one may hold its user's secrets.
_IS_EXAMPLE = re.compile(r"(?i)example|sample|template|fixture|\.dist$")
_KEY = re.compile(r"(?:\(\?\w+\))?\^?(?:\\s\*)?([a-z][a-z0-9_]{2,30}):(?!\w|/)")


def examples_of_file(path: str, sources: Sources) -> list[str]:
    """Return the text of each example in the repository that has the name of a file, or its double extension."""
    name = posixpath.basename(path).lstrip(".")
    stem, *extensions = name.split(".")
    ending = f".{'.'.join(extensions[-2:])}" if len(extensions) > 1 else name

    def is_like(other: str) -> bool:
        return other.endswith(ending) or (
            other.lstrip(".").startswith(f"{stem}.") and "".join(extensions[-1:]) in other
        )

    texts = (sources.text(other) for other in _examples(sources.root) if is_like(posixpath.basename(other)))
    return [text for text in texts if 0 < len(text) < _MAX_LENGTH][:_MAX_EXAMPLES]


@functools.lru_cache(maxsize=16)
def _examples(root: str) -> list[str]:
    paths = []
    with contextlib.suppress(OSError, TooManyEntries):
        for path, entry in walk(root, _MAX_ENTRIES, lambda entry: entry.name in (".git", "node_modules", ".venv")):
            if entry.is_file(follow_symlinks=False) and _IS_EXAMPLE.search(path):
                paths.append(path)
    return sorted(paths)


def with_front_matter(scripts: Iterable[Script], body: str) -> Iterator[str]:
    """Yield a text whose front matter has each `key:` that the scripts look for, if they look for any."""
    found = (_KEY.match(constant.text) for script in scripts for constant in script.constants if constant.is_tested)
    keys = list(dict.fromkeys(match[1] for match in found if match))[:_MAX_KEYS]
    if keys:
        yield "---\n" + "".join(f"{key}: {_value(key)}\n" for key in keys) + f"---\n{body}"


def _value(key: str) -> str:
    values = {"session": SESSION_ID, "max|limit": "50", "active|enabled": "true"}
    return next((value for words, value in values.items() if re.search(words, key)), "3")
