"""Placeholders such as `{cwd}` in a test's text.

With doubled braces, `{{cwd}}` is the text `{cwd}` itself. `${cwd}` is a variable in a script, and stays.
"""

import re


def fill_placeholder(text: str, name: str, value: str) -> str:
    """Return `text` with `value` for each `{name}`."""
    placeholder = f"{{{name}}}"
    if placeholder not in text:
        return text
    return placeholder.join(re.sub(_pattern(name), lambda _: value, part) for part in text.split(f"{{{placeholder}}}"))


def escape_placeholder(text: str, name: str) -> str:
    """Return the text that `fill_placeholder` turns into `text`."""
    return re.sub(_pattern(name), r"{\g<0>}", text)


def pattern_of_filled(text: str, cwd: str) -> str | None:
    """Return a pattern for what `text` would be in a run with its placeholders filled in, or None if it has none."""
    values = {"cwd": re.escape(cwd or "{cwd}"), "home": r"/\S*", "session_id": "[0-9a-f-]{36}"}
    pieces = re.split(_pattern(f"({'|'.join(values)})"), text)
    if len(pieces) == 1:
        return None
    return "".join(values[piece] if index % 2 else re.escape(piece) for index, piece in enumerate(pieces))


def _pattern(name: str) -> str:
    return rf"(?<!\$)\{{{name}\}}"
