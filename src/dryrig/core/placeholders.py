"""Placeholders such as `{cwd}` in a test's text.

With doubled braces, `{{cwd}}` is the text `{cwd}` itself. `${cwd}` is a variable in a script, and stays.
"""

import re
from typing import NamedTuple


class Folders(NamedTuple):
    """The paths that `{cwd}` and `{home}` stand for in one run. An older trace has no `home`."""

    cwd: str
    home: str = ""

    def spellings(self, text: str) -> list[str]:
        """Return what a check's text may be in the run. `{home}` may have stayed, and a shell may have expanded `~`."""
        filled = fill_placeholder(text, "cwd", self.cwd)
        in_home = fill_placeholder(re.sub(r"^~(?=/|$)", "{home}", filled), "home", self.home)
        return [filled, in_home] if self.home and in_home != filled else [filled]

    def patterns(self, pattern: str) -> list[re.Pattern[str]]:
        """Return a check's pattern as it is written, and with the folders in it."""
        filled = Folders(*map(re.escape, self)).spellings(pattern)
        return [re.compile(each) for each in dict.fromkeys([pattern, *filled])]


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
