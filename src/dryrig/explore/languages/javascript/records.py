"""Translates the one kind of record that the runtime cannot write as a step: a test against a regular expression."""

import msgspec

from dryrig.agents.hooks import js_regex
from dryrig.explore.observation import Compared

# A `Compared` follows, whose pattern is the flags, a slash and JavaScript's source.
_PREFIX = "js"


def translated(record: str) -> str:
    """Return a record with its pattern in Python's syntax, or "" if there is no such pattern. Others stay the same."""
    if not record.startswith(_PREFIX):
        return record
    try:
        step = msgspec.json.decode(record.removeprefix(_PREFIX), type=Compared)
        flags, _, source = step.pattern.partition("/")
        return msgspec.json.encode(msgspec.structs.replace(step, pattern=js_regex.translate(source, flags))).decode()
    except (msgspec.DecodeError, js_regex.UnsupportedRegex):
        return ""
