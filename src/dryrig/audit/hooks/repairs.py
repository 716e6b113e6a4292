"""Small changes that may wake a silent hook. One that does so, in a copy, has shown both the fault and its fix."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from dryrig.agents.plugin import Hook
from dryrig.audit.hooks.examples import from_glob, from_regex
from dryrig.audit.hooks.needs import ANY_PROJECT_HAS
from dryrig.audit.hooks.source import MAX_FILE_BYTES, VARIABLE, Language, Script, Source
from dryrig.core.text import quote
from dryrig.sandbox.trees import read_regular_file

_MAX_OF_A_KIND = 3
_MAX_LINE = 1_000
_TAIL = re.compile(
    r"""\A[^\n;|&<>]*\.\w{2,4}["']?[^\n;|&<>]*?"""
    r"""(\s+(?:[12&]?>|\|\|\s*(?:true|:|exit 0|echo)|\|\s*(?:tee|cat|head|tail)\b"""
    r"|&\s*\Z)[^\n]*|\s*;\s*(?:exit 0|true))\Z"
)
_FILE = re.compile(r"(?<![\w@.-])[\w@./-]{1,150}\.(?:md|txt|json|ya?ml|toml|conf|list|sh|py|[cm]?js)\b")
_FINDS_ITS_HOME = r"PLUGIN_ROOT|dirname|__file__|import\.meta"
_ASKS_IF_THERE = r"\s-[efrs]\s|(?i:exists|is_?file)"


@dataclass(frozen=True, kw_only=True)
class Repair:
    """`own` and `project` are files to lay over the hook's folder and over the project, by relative path."""

    code: str
    cause: str
    fix: str
    place: tuple[str, int]
    command: str | None = None
    own: Mapping[str, str] = field(default_factory=dict)
    project: Mapping[str, str] = field(default_factory=dict)
    # Inputs that the repaired line should catch. Without any, the repair is only for a hook that never acts.
    examples: tuple[str, ...] = ()
    # Text that the model is given once the repair has worked.
    brings: str = ""


@dataclass(frozen=True)
class _Slip:
    """`written` finds it. Where that has a group `pattern`, `examples` gives the inputs that it was meant to match."""

    language: Language
    written: str
    mended: str | Callable[[re.Match[str]], str]
    cause: str
    fix: str
    examples: Callable[[str], list[str]] | None = None
    only_with: str = ""


def _alternatives(pattern: str) -> list[str]:
    """A bar beside a space or a shell's name is a pipe, and is meant as it stands."""
    return [] if re.search(r"(?:^|[ *])\||\|(?:$|[ .\\\[]|(?:ba|z)?sh\b)", pattern) else from_regex(pattern)


_EXTENDED = r"(?:[^\\]\||(?:[\]. ]|\\[sSw])\+)"
_UNCALLED = ("its function main is never called", "call main at the end of the script")
_FOLDED = ("it changes the case of its input, but not of the patterns", "write the patterns in the same case")
_SLIPS = (
    _Slip(
        "shell",
        rf"""\bgrep(?P<rest>(?: +-[qiwsv]+)* +(?P<q>["'])(?P<pattern>(?=[^"'\n]*{_EXTENDED})[^"'$\n]+)(?P=q))""",
        r"grep -E\g<rest>",
        "without -E, grep takes | and + as plain characters",
        "write grep -E",
        _alternatives,
    ),
    _Slip(
        "shell",
        r"""=~ +(?P<q>["'])(?P<pattern>(?=[^"'\n]*(?:\.[*+]|\^|\w\|\w|\[\[:))[^"'\n]+)(?P=q)""",
        r"=~ $(printf %s '\g<pattern>')",
        "a quoted pattern after =~ is plain text, not a regular expression",
        "keep the pattern in a variable, and write that without quotes",
        from_regex,
    ),
    _Slip(
        "shell",
        r"""\[\[? +(?P<left>\S+) +==? +(?:(?P<q>["'])|(?<=[^\[]))(?P<pattern>(?=[\w./-]*\*)[\w./*-]{3,})"""
        r"""(?(q)(?P=q) +\]\]?| +\](?!\]))""",
        r"[[ \g<left> == \g<pattern> ]]",
        "a * in quotes, or within single brackets, matches only a star",
        "use case, or [[ ]] with the pattern unquoted",
        lambda pattern: [from_glob(pattern)],
    ),
    _Slip(
        "python",
        r"""(?<![\w"'\\])(?P<q>["'])(?P<pattern>(?=[^"'\n]*(?<!\\)\\b)[^"'\n]+)(?P=q)""",
        r"r\g<0>",
        r"in a plain string, \b is a backspace and not the edge of a word",
        'write the pattern as a raw string, r"..."',
        from_regex,
    ),
    _Slip(
        "script",
        r"""RegExp\((?P<q>["'])(?P<pattern>(?=[^"'\n]*(?<!\\)\\[sbdw])[^"'\n]+)(?P=q)""",
        lambda found: found[0].replace("\\", "\\\\"),
        "a string drops the backslashes of its pattern before RegExp sees them",
        "double each backslash, or write the pattern between slashes",
        from_regex,
    ),
    _Slip(
        "shell",
        r"""\bjq(?= +["']?\.\w)""",
        "jq -r",
        "without -r, jq prints a string in quotes, which no comparison expects",
        "write jq -r",
    ),
    _Slip(
        "script",
        r"process\.exit\(0\)",
        "process.exit()",
        "process.exit(0) replaces the exitCode that it has set",
        "exit with the status itself",
        only_with=r"exitCode = 2",
    ),
    _Slip(
        "script",
        r"^process\.exit\(0?\);?",
        "",
        "it exits before its handler has been given stdin",
        "exit inside the handler",
        only_with=r"stdin\s*\.on\(|\basync\b",
    ),
    _Slip(
        "python",
        r"^([ \t]*)main\(\)[ \t]*$",
        r"\1raise SystemExit(main())",
        "what main returns never becomes its exit status",
        "write sys.exit(main())",
        only_with=r"return 2\b",
    ),
    _Slip("python", r"\.(?:lower|upper|casefold)\(\)", "", *_FOLDED),
    _Slip("script", r"\.to(?:Lower|Upper)Case\(\)", "", *_FOLDED),
    _Slip(
        "shell",
        r"""^(?:function )?(?P<name>\w+) ?\(\)[\s\S]{1,5000}?^[ \t]*(?:\w+="?\$\()?(?P=name)\b[^\n|&;(]*$""",
        r"\g<0> || { [ $? = 2 ] && exit 2; }",
        "the status 2 of its function never becomes that of the script",
        "pass the status on, as in `check || exit 2`",
        only_with=r"(?:exit|return) 2\b",
    ),
    _Slip("python", r"^def main\(\)(?![\s\S]*\bmain\b)[\s\S]*", r"\g<0>\nraise SystemExit(main())\n", *_UNCALLED),
    _Slip("shell", r"^main ?\(\)(?![\s\S]*\bmain\b)[\s\S]*", r"\g<0>\nmain\n", *_UNCALLED),
    _Slip("script", r"^(?:async )?function main\(\)(?![\s\S]*\bmain\b)[\s\S]*", r"\g<0>\nmain();\n", *_UNCALLED),
)


def repairs_of(hook: Hook, source: Source, root: Path, filler: str) -> Iterator[Repair]:
    """`filler` is the text for a file that the hook names and nobody ships."""
    line = source.scripts[0]
    if hook.args is None and len(hook.command) < _MAX_LINE and (tail := _TAIL.match(hook.command)):
        yield Repair(
            code="hook-answer-discarded",
            cause=f"{quote(tail[1].strip(), 60)} in its command line keeps its answer from the CLI",
            fix="end the command line with the script, so that its status and output are the hook's",
            place=(line.file, line.first_line),
            command=hook.command[: tail.start(1)],
        )
    for script in source.scripts:
        for slip in (slip for slip in _SLIPS if slip.language == script.language):
            yield from _mending(slip, hook, script, root)
    if hook.plugin_root:
        yield from islice(_files(source, root, filler), 2 * _MAX_OF_A_KIND)


def _mending(slip: _Slip, hook: Hook, script: Script, root: Path) -> Iterator[Repair]:
    if not re.search(slip.only_with, script.text) or (script.is_command_line and hook.args is not None):
        return
    for found in islice(re.finditer(slip.written, script.text, re.MULTILINE), _MAX_OF_A_KIND if slip.examples else 1):
        examples = tuple(slip.examples(found["pattern"])[:2]) if slip.examples else ()
        if slip.examples and not examples:
            continue
        text = hook.command if script.is_command_line else read_regular_file(script.file, MAX_FILE_BYTES) or ""
        if slip.examples:
            text = text.replace(found[0], slip.mended(found) if callable(slip.mended) else found.expand(slip.mended))
        else:
            text = re.sub(slip.written, slip.mended, text, flags=re.MULTILINE)
        yield Repair(
            code="hook-dead-branch",
            cause=slip.cause,
            fix=slip.fix,
            place=(script.file, script.line_at(found.start())),
            command=text if script.is_command_line else None,
            own={} if script.is_command_line else {os.path.relpath(script.file, root): text},
            examples=examples,
        )


def _files(source: Source, root: Path, filler: str) -> Iterator[Repair]:
    """A file of the plugin that is looked for in the project, or at a place in the plugin where it is not."""
    seen = {os.path.basename(word) for word in _FILE.findall(source.scripts[0].text) if len(source.scripts) > 1}
    for script in (script for script in source.scripts if script.language != "data"):
        here = "" if script.is_command_line else os.path.dirname(os.path.relpath(script.file, root))
        for found in _FILE.finditer(VARIABLE.sub(lambda name: " " * len(name[0]), script.text)):
            name, place = os.path.normpath(found[0].lstrip("/")), (script.file, script.line_at(found.start()))
            base = os.path.basename(name)
            if base in seen or ANY_PROJECT_HAS.match(name.removeprefix("../")) or ".local." in name:
                continue
            seen.add(base)
            paths = [path for path in (name, os.path.normpath(os.path.join(here, name))) if not path.startswith("..")]
            if text := next(filter(None, (_text_within(root, root / path) for path in paths)), None):
                if name in paths:
                    cause = f"it looks for its own file {name} in the user's project"
                    fix = "build the path from the plugin's root, or from the script's own place"
                    yield Repair(code="relative-path", cause=cause, fix=fix, place=place, project={name: text})
            elif paths and source.has(_FINDS_ITS_HOME) and not any(os.path.lexists(root / path) for path in paths):
                yield from _stand_in(source, root, paths, place, filler)


def _stand_in(source: Source, root: Path, paths: list[str], place: tuple[str, int], filler: str) -> Iterator[Repair]:
    base = os.path.basename(paths[0])
    namesake = next((path for depth in range(4) for path in root.glob("*/" * depth + base)), None)
    text = _text_within(root, namesake) if namesake else filler * base.endswith((".md", ".txt", ".list"))
    if text:
        yield Repair(
            code="missing-file",
            cause=f"it reads its own file {paths[0]}, which is not there",
            fix=f"correct the path: the file is {os.path.relpath(namesake, root)}" if namesake else "ship the file",
            place=place,
            own=dict.fromkeys(paths, text),
            # A hook that asks first, and has something to say without the file, holds it to be optional.
            brings="" if source.has(_ASKS_IF_THERE) else max(text.splitlines(), key=len).strip(),
        )


def _text_within(root: Path, path: Path) -> str | None:
    real = os.path.realpath(path)
    return read_regular_file(real, MAX_FILE_BYTES) if real.startswith(os.path.realpath(root) + os.sep) else None
