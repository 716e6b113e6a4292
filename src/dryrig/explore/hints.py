"""`Hints`, the inputs that a repository's own tests, fixtures and documents suggest for a hook."""

from __future__ import annotations

import bisect
import contextlib
import functools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from dryrig.core.errors import SetupError
from dryrig.explore.languages import LANGUAGES
from dryrig.explore.scenario import HookEvent
from dryrig.explore.script import Script
from dryrig.explore.written_events import written_events
from dryrig.files.git import ls_files, repository_root
from dryrig.sandbox.trees import TooManyEntries, read_regular_file, walk

MAX_EVENTS, MAX_TEXTS = 30, 60
# How much is listed, searched for a hook's name, and parsed for one hook.
_MAX_ENTRIES, _MAX_SEARCHED_FILES, _MAX_SEARCHED_BYTES, _MAX_FILE_BYTES = 5_000, 250, 2 * 2**20, 2**19
_MAX_PARSED_FILES, _MAX_PARSED_BYTES, _MAX_NAMES = 4, 48_000, 6
_MAX_TEXT, _NEAR_LINES = 300, 40

TEST_PATH = re.compile(r"(?:^|[/._-])(?:tests?|specs?|fixtures?|examples?|samples?|testdata|e2e|evals?)[/._-]|\.bats$")
_READABLE = (".py", ".sh", ".bash", ".bats", ".js", ".mjs", ".cjs", ".ts", ".mts", ".json", ".jsonl", ".md")
_DATA = (".json", ".jsonl")
_SKIPPED_FOLDERS = ("node_modules", "site-packages", ".git", ".venv", "venv")
# These fields describe the author's machine.
_LOCAL_FIELDS = ("session_id", "transcript_path", "cwd", "tool_use_id")
_TELLING_FIELDS = {
    "tool_input": ("PreToolUse", "PostToolUse", "PostToolUseFailure", "PermissionRequest"),
    "stop_hook_active": ("Stop", "SubagentStop"),
    "last_assistant_message": ("Stop", "SubagentStop"),
    "notification_type": ("Notification",),
    "prompt": ("UserPromptSubmit",),
}
COMMAND_OR_PATH = re.compile(r"[a-z][\w./-]* .*[-/.|$=*>].*|[a-z]+( [a-z-]+){1,2}|[\w~/.-]*[/.]\w[\w/.-]*", re.DOTALL)
# A test's title and its expectations are not inputs.
_TITLE_OR_CHECK = re.compile(r"\s*(?:(?:it|test|describe|self\.assert\w*In)\(|@test |assert )")


class Hints:
    """Reads the git repository around `root`, or else `root` alone. Nothing is read before the first request."""

    def __init__(self, root: Path) -> None:
        self._root = Path(os.path.realpath(root))
        self._read = functools.cache(self._read_file)
        self._events = functools.cache(lambda path: list(written_events(self._read(path))))
        self._strings = functools.cache(lambda path: list(strings_in(path, self._read(path))))

    def for_hook(self, event: str, scripts: Sequence[Script], scale: int = 1) -> tuple[list[HookEvent], list[str]]:
        """Return whole events and single texts to try, the likeliest first. `scripts` starts with the hook's own."""
        names = [os.path.basename(script.path) for script in scripts if script.path]
        names = [name for name in names if not name.startswith("__")][:_MAX_NAMES]
        mentions = self._mentions(names)
        # A fixture seldom names the hook that it is for.
        fixtures = [path for path in self._searched if path.endswith(_DATA) and path not in mentions]
        events: dict[bytes, HookEvent] = {}
        for path in [*mentions, *fixtures]:
            for _, written in sorted(self._events(path), key=lambda found: _distance(mentions.get(path), found[0])):
                if len(events) < scale * MAX_EVENTS and (fitted := fit_event(written, event)):
                    events.setdefault(msgspec.json.encode(fitted, order="sorted"), fitted)
        tested = [item.text for script in scripts for item in script.constants if item.is_tested or item.kind != "text"]
        words = _words(re.sub(r"\\[a-zA-Z]", " ", " ".join(tested)))
        ranked = []
        for order, (path, offsets) in enumerate(mentions.items()):
            lines = [self._read(path).count("\n", 0, offset) + 1 for offset in offsets]
            last_in_line = dict(self._strings(path))
            for line, text in self._strings(path):
                distance = _distance(lines, line)
                if distance <= _NEAR_LINES or not offsets or not path.endswith(".md"):
                    has_form = " " in text if event == "UserPromptSubmit" else bool(COMMAND_OR_PATH.fullmatch(text))
                    is_about_hook = any(name in text for name in names)
                    # In a table of cases, a label tends to come before the input.
                    is_label = text != last_in_line[line] and not path.endswith(".md")
                    ranked.append(
                        (is_about_hook, not has_form, words.isdisjoint(_words(text)), is_label, order, distance, text)
                    )
        return list(events.values()), list(dict.fromkeys(entry[-1] for entry in sorted(ranked)))[: scale * MAX_TEXTS]

    def _mentions(self, names: Sequence[str]) -> dict[str, list[int]]:
        """Return the few files that are most evidently about these scripts, with the offsets that name them."""
        found: dict[str, tuple[tuple[bool, bool, int], list[int]]] = {}
        for rank, name in enumerate(names):
            stem = os.path.splitext(name)[0]
            # A single word, such as "main" or "guard", only names a script with its extension or in an import.
            is_distinct = bool(re.search(r"[a-z][-_][a-z]", stem))
            needle = stem if is_distinct else name
            titled = _title(stem)
            for path in dict.fromkeys(
                [*(p for p in self._candidates if titled.match(p, p.rfind("/") + 1)), *self._searched]
            ):
                text, is_titled = self._read(path), bool(titled.match(path, path.rfind("/") + 1))
                if path not in found and (is_titled or needle in text or f"from {stem} import" in text):
                    offsets = [match.start() for match in re.finditer(re.escape(needle), text)][:50]
                    found[path] = (path.endswith(".md"), not is_titled, rank), offsets
        readme = os.path.relpath(self._root / "README.md", self._top)
        if readme in self._searched and (self._root / "hooks").is_dir():  # A plugin's README is about its hooks.
            found.setdefault(readme, ((True, True, len(names)), []))
        best = sorted(found, key=lambda path: found[path][0])
        tests, documents = ([path for path in best if path.endswith(".md") == kind] for kind in (False, True))
        return {path: found[path][1] for path in [*tests[:_MAX_PARSED_FILES], *documents[:_MAX_PARSED_FILES]]}

    @functools.cached_property
    def _top(self) -> Path:
        return repository_root(self._root) or self._root

    @functools.cached_property
    def _candidates(self) -> list[str]:
        """The tests, fixtures and documents, relative to the top. Those near the root and about hooks come first."""
        paths: list[str] = []
        with contextlib.suppress(SetupError, OSError, TooManyEntries):
            if (listed := ls_files(self._top, "--cached", "--others")) is not None:
                paths = listed
            else:
                for path, _ in walk(str(self._top), _MAX_ENTRIES, lambda entry: entry.name in _SKIPPED_FOLDERS):
                    paths.append(path)
        own = f"{self._root}/".removeprefix(f"{self._top}/")
        ranked = []
        for path in paths:
            lower = path.lower()
            is_test = path.endswith(_READABLE) and TEST_PATH.search(lower)
            is_document = lower.endswith(".md") and ("readme" in lower or "hook" in lower)
            if (is_test or is_document) and set(path.split("/")).isdisjoint(_SKIPPED_FOLDERS):
                is_far = not path.startswith(own) and self._root.name not in path and path.count("/") > 2
                ranked.append((is_far, "hook" not in lower and path.count("/") > own.count("/"), path.count("/"), path))
        return [entry[-1] for entry in sorted(ranked)]

    @functools.cached_property
    def _searched(self) -> list[str]:
        paths, size = [], 0
        for path in self._candidates[:_MAX_SEARCHED_FILES]:
            if (size := size + len(self._read(path))) > _MAX_SEARCHED_BYTES:
                break
            paths.append(path)
        return paths

    def _read_file(self, path: str) -> str:
        # No link is followed at all, since one could also lead to an ignored file.
        location = os.path.join(self._top, path)
        return (read_regular_file(location, _MAX_FILE_BYTES) or "") if os.path.realpath(location) == location else ""


def strings_in(path: str, text: str, limit: int = _MAX_PARSED_BYTES) -> Iterator[tuple[int, str]]:
    """Yield each text of a test or a document that may be an input, with its line. Only `limit` bytes are parsed."""
    if path.endswith(".md"):
        found = list(_code_in_markdown(text))
    else:
        if len(text) > limit:
            starts = re.finditer(r"\n\n(?=\w|    def )", text[:limit])
            text = text[: max((start.end() for start in starts), default=limit)]
        name, lines = re.sub(r"\.bats$", ".sh", path), text.split("\n")
        first_line = "" if name != path else lines[0]
        parsed = (language.parse(name, text) for language in LANGUAGES if language.claims(name, first_line))
        constants = [item for item in next((script.constants for script in parsed), ()) if item.kind == "text"]
        found = [(item.line, item.text) for item in constants if not _is_title_or_check(lines, item.line, item.text)]
    for line, string in found:
        is_whole = string.count('"') % 2 == 0 and string == string.strip() and not string.startswith(("{", "#!"))
        if 2 < len(string) <= _MAX_TEXT and is_whole and string.replace("\n", "").isprintable():
            yield line, string


def _title(stem: str) -> re.Pattern[str]:
    """Return a pattern for the name of a test of a script, such as test_git_guard.py for git-guard.sh."""
    words = "[-_]".join(map(re.escape, re.split("[-_]", stem)))
    return re.compile(rf"tests?[-_]{words}[._-]|{words}[._-](?:tests?|spec|bats)\b")


def _is_title_or_check(lines: Sequence[str], number: int, text: str) -> bool:
    line = lines[number - 1] if 0 < number <= len(lines) else ""
    start = _TITLE_OR_CHECK.match(line)
    return start is not None and line.find(text) == start.end() + 1


def _code_in_markdown(text: str) -> Iterator[tuple[int, str]]:
    is_fenced = False
    for number, line in enumerate(text.split("\n"), start=1):
        if line.lstrip().startswith(("```", "~~~")):
            is_fenced = not is_fenced
        elif is_fenced:
            yield number, re.sub(r"^[$>] |(?:^|\s+)# .*", "", line.strip())
        else:
            yield from ((number, span.replace(r"\|", "|")) for span in re.findall(r"`([^`]+)`", line))
            yield from ((number, words) for words in re.findall(r'"([^"`]+ [^"`]+)"', line))


def _distance(mentions: Sequence[int] | None, position: int) -> int:
    """Return how far a position is from the nearest mention. What follows a name is likelier to be about it."""
    index = bisect.bisect_right(mentions or (), position)
    near = (mentions or ())[max(index - 1, 0) : index + 1]
    return min((position - other if other <= position else 4 * (other - position) for other in near), default=position)


def _words(text: str) -> set[str]:
    return set(re.findall(r"[a-z]{2,}", text.lower()))


def fit_event(written: HookEvent, event: str) -> HookEvent | None:
    """Return a written event as one for `event`, or None if it is for another, or has nothing to tell."""
    field = next((field for field in _TELLING_FIELDS if field in written), None)
    if field is None:
        is_fit = written.get("hook_event_name") == event
    else:
        is_usable = isinstance(written[field], dict) and isinstance(written.get("tool_name", ""), str)
        is_fit = event in _TELLING_FIELDS[field] and (is_usable or field != "tool_input")
        is_fit = is_fit and bool(written[field] != {} or written.get("tool_response"))
    fields = {name: value for name, value in written.items() if name not in (*_LOCAL_FIELDS, "hook_event_name")}
    # A hook of the type `prompt` is written with that field too.
    return {"hook_event_name": event, **fields} if is_fit and fields and "type" not in fields else None
