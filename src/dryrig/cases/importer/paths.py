"""`PathRewriter`: takes the folders and the user name of another machine out of a session's text."""

from __future__ import annotations

import re
from collections.abc import Iterable

from dryrig.agents.hooks.payloads import path_slug

USER = "user"

_HOME = re.compile(r"(?:[A-Za-z]:|/mnt/[a-z]|/[a-z]|/var)?/(?:home|Users)/(?P<user>[^/]+)|/(?:var/)?root(?=/|$)")
_NOT_USERS = ("Shared", "Public", "linuxbrew")
# Accounts that name nobody, and that are ordinary words in code.
_GENERIC = ("user", "admin", "node", "ubuntu", "runner", "vscode", "sandbox", "test", "dev", "app", "me", "claude")
_START = r"(?:(?<![\w.~-])|(?<=\\[nrt])|(?<=\s-[A-Za-z]))"
_END = r"(?![\w-]|\.\w)"
_WINDOWS_TAIL = r"(?:\\+[^\s\\\"'`<>|:*?]+)*"
_MIN_WORD_LENGTH = 4


class PathRewriter:
    """Rewrites paths from Linux, macOS and Windows. The home is that of `cwd`, or of any of the other `paths`."""

    def __init__(self, cwd: str, paths: Iterable[str] = ()) -> None:
        self._is_windows = bool(re.match(r"[A-Za-z]:[\\/]|\\\\", cwd))
        found = (_HOME.match(self._with_slashes(path)) for path in (cwd, *paths))
        homes = {home[0]: home["user"] for home in found if home and home["user"] not in _NOT_USERS}
        self._cwd = self._folder_pattern([self._with_slashes(cwd).rstrip("/")])
        self._home = self._folder_pattern(homes)
        names = {name for user in homes.values() if user and user.lower() not in _GENERIC for name in _spellings(user)}
        words = "|".join(map(_name_pattern, sorted(names, key=len, reverse=True)))
        self._user = re.compile(words, re.IGNORECASE) if words else None

    def text(self, text: str, cwd: str = ".") -> str:
        """Return `text` with `cwd` for the session's folder, `~` for its home, and no user name."""
        text = _replace_folder(self._home, "~", _replace_folder(self._cwd, cwd, text))
        return self._user.sub(USER, text) if self._user else text

    def path(self, path: str) -> str:
        """Return a whole path, which starts with `{cwd}` if it is in the session's folder."""
        return self.text(self._with_slashes(path), "{cwd}")

    def _with_slashes(self, path: str) -> str:
        return path.replace("\\", "/") if self._is_windows else path

    def _folder_pattern(self, folders: Iterable[str]) -> re.Pattern[str] | None:
        spellings = "|".join(self._spelling(folder) for folder in folders if folder)
        if not spellings:
            return None
        tail = _WINDOWS_TAIL if self._is_windows else ""
        return re.compile(rf"{_START}(?:{spellings}){_END}(?P<tail>{tail})", re.IGNORECASE if self._is_windows else 0)

    def _spelling(self, folder: str) -> str:
        """Return a pattern for a folder, as tools and shells write it."""
        first, *rest = (re.escape(part).replace(r"\ ", r"(?:\\? |%20)") for part in folder.split("/"))
        if not self._is_windows:
            # On macOS, /tmp and /var are links into /private.
            return "(?:/private)?" + "/".join([first, *rest]).removeprefix("/private")
        drive = f"(?:{first}|(?:/mnt)?/{first[0]})" if first.endswith(":") else first
        return r"(?:\\+|/)".join([drive, *rest])


def _replace_folder(pattern: re.Pattern[str] | None, name: str, text: str) -> str:
    return pattern.sub(lambda found: name + re.sub(r"\\+", "/", found["tail"]), text) if pattern else text


def _spellings(user: str) -> set[str]:
    return {user, path_slug(user)} if user.isascii() else {user}


def _name_pattern(name: str) -> str:
    """A short name may be an ordinary word, so it counts only where it is part of a path or an address."""
    word = re.escape(name)
    if len(name) >= _MIN_WORD_LENGTH:
        return rf"(?<![^\W_]|\.){word}(?![^\W_])"
    return rf"(?<=[/\\~]){word}(?![^\W_])|(?<=Users-){word}\b|(?<=home-){word}\b|\b{word}(?=[/@])"
