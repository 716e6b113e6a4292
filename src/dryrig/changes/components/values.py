"""The keys in which two mappings differ, such as settings or front matter, with no secret in their text."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from dryrig.agents.effects import Effects
from dryrig.changes.result import Change, ChangeKind
from dryrig.core.secrets.redactor import Redactor, secrets_in

# The values below these keys are never shown.
_PRIVATE = ("env", "headers", "http_headers", "set", "oauth", "pluginConfigs")
# The order of a list counts only below these.
_ORDERED = re.compile(r"args|arguments|input|notify|.*fallback.*")
_URL = re.compile(r"(?i)\b((?:https?|wss?)://)(?:[^\s/?#\"']*@)?([^\s/?#\"']+)([^\s\"']*)")
_SECRET_IN_URL = re.compile(r"(?<==)[^&#]+|(?<=/)(?=[^/?#]*\d)[^/?#]{16,}")
_MAX_ITEMS = 12
_HIDDEN = "(not shown)"


class ValueChange(NamedTuple):
    path: tuple[str, ...]
    kind: ChangeKind
    old: str
    new: str
    loosens: bool

    @property
    def key(self) -> str:
        return ".".join(self.path)

    def of(self, component: str, file: str, **more: Any) -> Change:
        fields: dict[str, Any] = {"kind": self.kind, "old": self.old, "new": self.new, "loosens": self.loosens} | more
        return Change(component=component, file=file, **fields)


def changed_values(effects: Effects, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[ValueChange]:
    """Yield each value, at any depth, that differs. One that names a new host has the kind `host`."""
    before, after = dict(_leaves(old)), dict(_leaves(new))
    known, redactor = hosts_in(old), Redactor(secrets_in([old, new]))
    for path in {**before, **after}:
        key, was, now = ".".join(path), before.get(path), after.get(path)
        loosens = next((test for glob, test in effects.loosens.items() if fnmatchcase(key, glob)), None)
        # An empty list is the same as none, unless it is all that the key permits.
        if not (loosens and loosens([], None)):
            was, now = (None if value == [] else value for value in (was, now))
        if _comparable(path, was) == _comparable(path, now):
            continue
        hosts = sorted(hosts_in(now) - known)
        texts = [_text(path, value, other, redactor) for value, other in ((was, now), (now, was))]
        if hosts and _HIDDEN in texts[1]:
            texts[1] += f", at {', '.join(hosts)}"
        elif texts[0] == texts[1]:
            texts[1] += ", with another value"
        is_looser = bool(hosts or (loosens and loosens(was, now)))
        yield ValueChange(path, "host" if hosts else "setting", texts[0], texts[1], is_looser)


def _leaves(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _leaves(inner, (*path, str(key)))
    elif value is not None:
        yield path, value


def _comparable(path: tuple[str, ...], value: Any) -> Any:
    if isinstance(value, list) and not any(map(_ORDERED.fullmatch, path)):
        return {json.dumps(item, sort_keys=True, default=str) for item in value}
    return value


def hosts_in(value: Any) -> set[str]:
    """Return the hosts of the URLs in a value. A URL among other words, as in a description, is not contacted."""
    if isinstance(value, Mapping | list):
        return {host for inner in (value.values() if isinstance(value, Mapping) else value) for host in hosts_in(inner)}
    is_word = isinstance(value, str) and len(value.split()) == 1
    return {found[2].lower().rstrip("}") for found in _URL.finditer(value)} if is_word else set()


def _text(path: tuple[str, ...], value: Any, other: Any, redactor: Redactor) -> str:
    key = ".".join(path)
    if value is None:
        return ""
    if any(name in _PRIVATE for name in path):
        return f"{key}: {_HIDDEN}"
    if not isinstance(value, list):
        return f"{key}: {_plain(redactor.clean({path[-1]: value})[path[-1]])}"
    shared = [item for item in value if item in other] if isinstance(other, list) and len(value) > _MAX_ITEMS else []
    items = [_plain(item) for item in redactor.clean([item for item in value if item not in shared])]
    return f"{key}: [{', '.join([*items, *([f'{len(shared)} unchanged'] if shared else [])])}]"


def _plain(value: Any) -> str:
    if isinstance(value, Mapping):
        pairs = (f"{key}: {_HIDDEN if key in _PRIVATE else _plain(inner)}" for key, inner in value.items())
        return f"{{{', '.join(pairs)}}}"
    return without_url_secrets(value if isinstance(value, str) else json.dumps(value, default=str))


def without_url_secrets(text: str) -> str:
    """Return a text whose URLs have no password, no values in their query and no token in their path."""
    return _URL.sub(lambda found: found[1] + found[2] + _SECRET_IN_URL.sub("***", found[3]), text)
