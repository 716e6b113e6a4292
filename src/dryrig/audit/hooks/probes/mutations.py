"""Small fixes to try on a copy of a silent hook. A fix that makes the copy act shows both the fault and its remedy."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice

from dryrig.audit.hooks.probes.record import HookRecord
from dryrig.audit.hooks.source.examples import from_glob, from_regex
from dryrig.audit.hooks.source.scripts import SHELL_VARIABLE, Language, SourceFile, is_project_file, read_inside
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.errors import Place
from dryrig.core.text import quote
from dryrig.rules import components, hooks, startup

_MAX_PER_MISTAKE = 3
_MAX_FILE_MUTATIONS = 6
_MAX_COMMAND = 1_000
# The end of a command line, if it redirects or replaces the script's result.
_DISCARDING_TAIL = re.compile(
    r"""\A[^\n;|&<>]*\.\w{2,4}["']?[^\n;|&<>]*?"""
    r"""(\s+(?:[12&]?>|\|\|\s*(?:true|:|exit 0|echo)|\|\s*(?:tee|cat|head|tail)\b"""
    r"|&\s*\Z)[^\n]*|\s*;\s*(?:exit 0|true))\Z"
)
_FILE_NAME = re.compile(r"(?<![\w@.-])[\w@./-]{1,150}\.(?:md|txt|json|ya?ml|toml|conf|list|sh|py|[cm]?js)\b")
_FINDS_OWN_FOLDER = r"dirname|__file__|import\.meta"
_TESTS_EXISTENCE = r"\s-[efrs]\s|(?i:exists|is_?file)"


@dataclass(frozen=True)
class Mutation:
    """One change to a hook.

    Attributes:
        finding: What to report if the change makes the hook act.
        command: A new command line.
        own_files: Files to write into the hook's folder, by relative path.
        project_files: Files to write into the project.
        examples: Inputs that the changed line should catch. Without any, the change is for a hook that never acts.
        expected_text: Text that the model gets if the change works.
    """

    finding: Diagnostic
    command: str | None = None
    own_files: Mapping[str, str] = field(default_factory=dict)
    project_files: Mapping[str, str] = field(default_factory=dict)
    examples: tuple[str, ...] = ()
    expected_text: str = ""


@dataclass(frozen=True)
class _Mistake:
    """A common mistake. `examples` turns the group `pattern` of `regex` into inputs that it was meant to match."""

    language: Language
    regex: str
    replacement: str | Callable[[re.Match[str]], str]
    message: str
    fix: str
    examples: Callable[[str], list[str]] | None = None
    requires: str = ""


def _grep_examples(pattern: str) -> list[str]:
    """A bar beside a space or the name of a shell is a pipe, and is meant literally."""
    return [] if re.search(r"(?:^|[ *])\||\|(?:$|[ .\\\[]|(?:ba|z)?sh\b)", pattern) else from_regex(pattern)


_EXTENDED_SYNTAX = r"(?:[^\\]\||(?:[\]. ]|\\[sSw])\+)"
_UNCALLED = ("the script never calls its function main", "call main at the end of the script")
_WRONG_CASE = ("the script changes the case of its input, but not of its patterns", "write the patterns in that case")
_MISTAKES = (
    _Mistake(
        "shell",
        rf"""\bgrep(?P<rest>(?: +-[qiwsv]+)* +(?P<q>["'])"""
        rf"""(?P<pattern>(?=[^"'\n]*{_EXTENDED_SYNTAX})[^"'$\n]+)(?P=q))""",
        r"grep -E\g<rest>",
        "without -E, grep reads | and + as plain characters",
        "write grep -E",
        _grep_examples,
    ),
    _Mistake(
        "shell",
        r"""=~ +(?P<q>["'])(?P<pattern>(?=[^"'\n]*(?:\.[*+]|\^|\w\|\w|\[\[:))[^"'\n]+)(?P=q)""",
        r"=~ $(printf %s '\g<pattern>')",
        "a quoted pattern after =~ is plain text, not a regular expression",
        "keep the pattern in a variable, and write that without quotes",
        from_regex,
    ),
    _Mistake(
        "shell",
        r"""\[\[? +(?P<left>\S+) +==? +(?:(?P<q>["'])|(?<=[^\[]))(?P<pattern>(?=[\w./-]*\*)[\w./*-]{3,})"""
        r"""(?(q)(?P=q) +\]\]?| +\](?!\]))""",
        r"[[ \g<left> == \g<pattern> ]]",
        "a * in quotes, or within single brackets, matches only a star",
        "use case, or [[ ]] with the pattern unquoted",
        lambda pattern: [from_glob(pattern)],
    ),
    _Mistake(
        "python",
        r"""(?<![\w"'\\])(?P<q>["'])(?P<pattern>(?=[^"'\n]*(?<!\\)\\b)[^"'\n]+)(?P=q)""",
        r"r\g<0>",
        r"in a plain string, \b is a backspace and not a word boundary",
        'write the pattern as a raw string, r"..."',
        from_regex,
    ),
    _Mistake(
        "script",
        r"""RegExp\((?P<q>["'])(?P<pattern>(?=[^"'\n]*(?<!\\)\\[sbdw])[^"'\n]+)(?P=q)""",
        lambda match: match[0].replace("\\", "\\\\"),
        "a string drops the backslashes of its pattern before RegExp sees them",
        "double each backslash, or write the pattern between slashes",
        from_regex,
    ),
    _Mistake(
        "shell",
        r"""\bjq(?= +["']?\.\w)""",
        "jq -r",
        "without -r, jq prints a string in quotes, which no comparison expects",
        "write jq -r",
    ),
    _Mistake(
        "script",
        r"process\.exit\(0\)",
        "process.exit()",
        "process.exit(0) overrides the exitCode that the script has set",
        "exit with the status itself",
        requires=r"exitCode = 2",
    ),
    _Mistake(
        "script",
        r"^process\.exit\(0?\);?",
        "",
        "the script exits before its handler gets stdin",
        "exit inside the handler",
        requires=r"stdin\s*\.on\(|\basync\b",
    ),
    _Mistake(
        "python",
        r"^([ \t]*)main\(\)[ \t]*$",
        r"\1raise SystemExit(main())",
        "the return value of main never becomes the exit status",
        "write sys.exit(main())",
        requires=r"return 2\b",
    ),
    _Mistake("python", r"\.(?:lower|upper|casefold)\(\)", "", *_WRONG_CASE),
    _Mistake("script", r"\.to(?:Lower|Upper)Case\(\)", "", *_WRONG_CASE),
    _Mistake(
        "shell",
        r"""^(?:function )?(?P<name>\w+) ?\(\)[\s\S]{1,5000}?^[ \t]*(?:\w+="?\$\()?(?P=name)\b[^\n|&;(]*$""",
        r"\g<0> || { [ $? = 2 ] && exit 2; }",
        "the status 2 of a function never becomes that of the script",
        "pass the status on, as in `check || exit 2`",
        requires=r"(?:exit|return) 2\b",
    ),
    _Mistake("python", r"^def main\(\)(?![\s\S]*\bmain\b)[\s\S]*", r"\g<0>\nraise SystemExit(main())\n", *_UNCALLED),
    _Mistake("shell", r"^main ?\(\)(?![\s\S]*\bmain\b)[\s\S]*", r"\g<0>\nmain\n", *_UNCALLED),
    _Mistake("script", r"^(?:async )?function main\(\)(?![\s\S]*\bmain\b)[\s\S]*", r"\g<0>\nmain();\n", *_UNCALLED),
)


def mutations_of(record: HookRecord) -> Iterator[Mutation]:
    """Yield the fixes that apply to a hook's source."""
    hook = record.hook
    if hook.args is None and len(hook.command) < _MAX_COMMAND and (tail := _DISCARDING_TAIL.match(hook.command)):
        message = f"{quote(tail[1].strip(), 60)} in the command line keeps the script's result from the CLI"
        yield Mutation(hooks.HOOK_ANSWER_DISCARDED.report(message, record.declaration), hook.command[: tail.start(1)])
    for file in record.source.files:
        if file.is_command_line and hook.args is not None:
            continue
        for mistake in _MISTAKES:
            if mistake.language == file.language and re.search(mistake.requires, file.text):
                yield from _fix_mistake(record, mistake, file)
    if hook.plugin_root:
        yield from islice(_add_files(record), _MAX_FILE_MUTATIONS)


def _fix_mistake(record: HookRecord, mistake: _Mistake, file: SourceFile) -> Iterator[Mutation]:
    """A mistake in a pattern is fixed one instance at a time, and any other everywhere at once."""
    root, regex = record.runner.root, re.compile(mistake.regex, re.MULTILINE)
    for match in islice(regex.finditer(file.text), _MAX_PER_MISTAKE if mistake.examples else 1):
        text = record.hook.command if file.is_command_line else read_inside(root, file.file) or ""
        examples: tuple[str, ...] = ()
        if not mistake.examples:
            text = regex.sub(mistake.replacement, text)
        elif examples := tuple(mistake.examples(match["pattern"])[:2]):
            text = text.replace(match[0], regex.sub(mistake.replacement, match[0]))
        else:
            continue
        finding = hooks.HOOK_DEAD_BRANCH.report(mistake.message, file.place_at(match.start()), fix=mistake.fix)
        if file.is_command_line:
            yield Mutation(finding, command=text, examples=examples)
        else:
            yield Mutation(finding, own_files={os.path.relpath(file.file, root): text}, examples=examples)


def _add_files(record: HookRecord) -> Iterator[Mutation]:
    """Provide each file of the plugin that the hook looks for in the project, or at a wrong place in the plugin."""
    source, root = record.source, record.runner.root
    finds_own_folder = source.has(_FINDS_OWN_FOLDER) or source.has(record.events.plugin_root_pattern)
    seen = set(map(os.path.basename, _FILE_NAME.findall(source.command_line.text))) if len(source.files) > 1 else set()
    for file in source.code:
        here = "" if file.is_command_line else os.path.dirname(os.path.relpath(file.file, root))
        without_variables = SHELL_VARIABLE.sub(lambda variable: " " * len(variable[0]), file.text)
        for match in _FILE_NAME.finditer(without_variables):
            name, place = os.path.normpath(match[0].lstrip("/")), file.place_at(match.start())
            if os.path.basename(name) in seen or is_project_file(name.removeprefix("../")) or ".local." in name:
                continue
            seen.add(os.path.basename(name))
            paths = [path for path in (name, os.path.normpath(os.path.join(here, name))) if not path.startswith("..")]
            text = next(filter(None, (read_inside(root, root / path) for path in paths)), None)
            if text and name in paths:
                message = f"the script looks for its own file {name} in the user's project"
                fix = "build the path from the plugin's root, or from the script's own location"
                yield Mutation(startup.RELATIVE_PATH.report(message, place, fix=fix), project_files={name: text})
            elif paths and finds_own_folder and not any(os.path.lexists(root / path) for path in paths):
                yield from _add_missing_file(record, paths, place)


def _add_missing_file(record: HookRecord, paths: list[str], place: Place) -> Iterator[Mutation]:
    root, name = record.runner.root, os.path.basename(paths[0])
    text, fix = None, "ship the file"
    if moved := next((path for depth in range(4) for path in root.glob("*/" * depth + name)), None):
        text, fix = read_inside(root, moved), f"correct the path: the file is {os.path.relpath(moved, root)}"
    elif name.endswith((".md", ".txt", ".list")):
        # For a guard, the file may be a list of things to block, so it must hold the ordinary input.
        is_blocklist = record.events.is_guard and not record.events.is_briefing
        text = f"{record.runs[0].text}\n" if is_blocklist else "Indent with tabs.\n"
    if text:
        message = f"the script reads its own file {paths[0]}, which does not exist"
        # If the hook tests for the file and has something to say without it, the file is optional.
        expected = "" if record.source.has(_TESTS_EXISTENCE) else max(text.splitlines(), key=len).strip()
        finding = components.MISSING_FILE.report(message, place, fix=fix)
        yield Mutation(finding, own_files=dict.fromkeys(paths, text), expected_text=expected)
