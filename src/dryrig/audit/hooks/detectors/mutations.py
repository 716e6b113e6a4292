"""Small fixes to try on a copy of a silent hook. A fix that makes the copy act shows both the fault and its remedy."""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from dryrig.audit.hooks.detectors import wording
from dryrig.audit.hooks.probes.runner import HookRecord, HookRun, ProbeRunner
from dryrig.audit.hooks.static_analysis.inputs import from_glob, from_regex
from dryrig.audit.hooks.static_analysis.scripts import (
    SHELL_VARIABLE,
    Language,
    SourceFile,
    is_project_file,
    read_inside,
)
from dryrig.core.diagnostics import Diagnostic, Severity
from dryrig.core.errors import InvalidInput, Place, SetupError
from dryrig.core.text import quote
from dryrig.rules import components, hooks, startup
from dryrig.sandbox.trees import copy_tree, list_source

_MAX_MUTATIONS = 4
_MAX_MINED_RUNS = 4
_MAX_COPIED_FILES = 2_000
# In a plugin with more hooks than this, only the smallest are worth the further runs.
_FEW_HOOKS, _TINY_SOURCE = 10, 3_000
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


class _Mutation(NamedTuple):
    """One change to a hook, and the finding to report if it makes the hook act."""

    finding: Diagnostic
    command: str = ""
    own_files: Mapping[str, str] = {}  # To write into the hook's folder, by relative path.
    project_files: Mapping[str, str] = {}
    examples: Sequence[str] = ()  # Inputs that the changed line should catch. Without any, the hook must be silent.
    expected_text: str = ""  # What the model gets if the change works.


class _Mistake(NamedTuple):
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


def try_mutations(record: HookRecord) -> Iterator[Diagnostic]:
    """Yield the findings that fixed copies show. Changed code is not what the user trusted, so it needs the sandbox."""
    runner, events, source = record.runner, record.events, record.source
    runs_cleanly = record.runs and not any(run.effect.crash or run.abandoned for run in record.ordinary)
    can_have_effect = (events.is_guard or events.reaches_model) and not record.hook.is_async
    is_small = source.is_small if len(runner.plugin.hooks) <= _FEW_HOOKS else len(source.text) < _TINY_SOURCE
    if not (runs_cleanly and can_have_effect and is_small and runner.sandboxed) or record.is_over_budget:
        return
    is_silent, briefs = not record.acted, events.is_briefing
    promising = (item for item in _mutations(record) if is_silent or item.examples or (item.expected_text and briefs))
    for mutation in islice(promising, _MAX_MUTATIONS):
        # A mutation shows nothing if the plugin is too large to copy, or if a file cannot be written.
        with contextlib.suppress(InvalidInput, SetupError, OSError):
            if finding := _try_mutation(record, mutation, is_silent=is_silent):
                yield finding
                if finding.severity != "note":
                    return


def _try_mutation(record: HookRecord, mutation: _Mutation, *, is_silent: bool) -> Diagnostic | None:
    runs = _runs_to_repeat(record, mutation, is_silent=is_silent)
    if not runs:
        return None
    with _mutant(record.runner, mutation) as mutant:
        for before in runs:
            after = mutant.run(before.event, before.kind, files=mutation.project_files)
            if _has_improved(record, mutation, before, after):
                break
        else:
            return None
        if mutation.examples and mutant.run(record.runs[0].event, "ordinary").blocked:
            return None  # The changed pattern matches anything, which cannot have been intended.
    harm = "omits text" if before.acted else "has no effect"
    message = f"{mutation.finding.message}, so the hook {'lets the action through' if after.blocked else harm}"
    severity = _severity(record, mutation, after, is_silent=is_silent)
    finding = mutation.finding.replace(severity=severity, message=message, data={"text": after.effect.model_text})
    remark = f"a copy in which only that is fixed {'blocks' if after.blocked else 'acts'}"
    return record.cite(finding, before, goal="block" if after.blocked else "tell", remark=remark)


def _severity(record: HookRecord, mutation: _Mutation, after: HookRun, *, is_silent: bool) -> Severity:
    code = mutation.finding.code
    if after.blocked and record.events.is_guard:
        adds_file = mutation.project_files or code == components.MISSING_FILE.code
        return "error" if is_silent and not adds_file else "warning"
    # A log is often discarded on purpose.
    is_plain_text = code == hooks.HOOK_ANSWER_DISCARDED.code and not after.stdout.startswith("{")
    return "note" if is_plain_text and not wording.instructs(after.stdout) else "warning"


def _runs_to_repeat(record: HookRecord, mutation: _Mutation, *, is_silent: bool) -> list[HookRun]:
    """Return runs in which the original hook did less than the mutant may."""
    events = record.events
    if mutation.examples:
        bases = list({events.target(run.event): run.event for run in reversed(record.ordinary)}.values())[-2:]
        with_examples = (events.with_text(base, text, text) for text in mutation.examples for base in bases)
        runs = [record.run(event, "mined") for event in with_examples if event]
        return [run for run in runs if not run.acted]
    if not is_silent:
        return record.runs[:1]
    combined = [run for run in record.runs if run.kind == "combined"]
    mined = (
        []
        if mutation.finding.code == components.MISSING_FILE.code
        else [run for run in record.runs if run.kind == "mined"]
    )
    return [record.runs[0], *mined[:_MAX_MINED_RUNS], *combined[:1]]


def _has_improved(record: HookRecord, mutation: _Mutation, before: HookRun, after: HookRun) -> bool:
    if before.acted:
        text = mutation.expected_text
        return text in after.effect.model_text and text not in before.effect.model_text
    if mutation.finding.code == hooks.HOOK_ANSWER_DISCARDED.code:
        # A linter's complaint is often discarded on purpose.
        is_answer = after.stdout.startswith("{") or (record.events.is_briefing and bool(after.stdout))
        return after.acted and (is_answer or (after.blocked and record.events.is_guard))
    return after.acted


@contextlib.contextmanager
def _mutant(original: ProbeRunner, mutation: _Mutation) -> Iterator[ProbeRunner]:
    plugin, hook = original.plugin, replace(original.hook, command=mutation.command or original.hook.command)
    with tempfile.TemporaryDirectory(prefix="dryrig-") as parent:
        root, copy = original.root.resolve(), Path(os.path.realpath(parent), original.root.name)
        if mutation.own_files:
            entries = {path: entry for path, entry in list_source(root)[0].items() if path.partition("/")[0] != ".git"}
            if len(entries) > _MAX_COPIED_FILES:
                raise InvalidInput(f"{root} is too large to copy")
            copy_tree(root, entries, copy, follow_outside_links=False)
            plugin, hook = replace(plugin, root=copy), replace(hook, plugin_root=copy if hook.plugin_root else None)
        for name, text in mutation.own_files.items():
            if (path := Path(os.path.realpath(copy / name))).is_relative_to(copy):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text, encoding="utf-8", errors="replace")
                path.chmod(0o755)
        with ProbeRunner(plugin, hook, sandboxed=True) as runner:
            yield runner


def _mutations(record: HookRecord) -> Iterator[_Mutation]:
    hook = record.hook
    if hook.args is None and len(hook.command) < _MAX_COMMAND and (tail := _DISCARDING_TAIL.match(hook.command)):
        message = f"{quote(tail[1].strip(), 60)} in the command line keeps the script's result from the CLI"
        yield _Mutation(hooks.HOOK_ANSWER_DISCARDED.report(message, record.declaration), hook.command[: tail.start(1)])
    for file in record.source.files:
        if file.is_command_line and hook.args is not None:
            continue
        for mistake in _MISTAKES:
            if mistake.language == file.language and re.search(mistake.requires, file.text):
                yield from _fix_mistake(record, mistake, file)
    if hook.plugin_root:
        yield from islice(_add_files(record), _MAX_FILE_MUTATIONS)


def _fix_mistake(record: HookRecord, mistake: _Mistake, file: SourceFile) -> Iterator[_Mutation]:
    """A mistake in a pattern is fixed one instance at a time, and any other everywhere at once."""
    root, regex = record.runner.root, re.compile(mistake.regex, re.MULTILINE)
    for match in islice(regex.finditer(file.text), _MAX_PER_MISTAKE if mistake.examples else 1):
        text = record.hook.command if file.is_command_line else read_inside(root, file.file)
        examples: list[str] = []
        if not mistake.examples:
            text = regex.sub(mistake.replacement, text)
        elif examples := mistake.examples(match["pattern"])[:2]:
            text = text.replace(match[0], regex.sub(mistake.replacement, match[0]))
        else:
            continue
        finding = hooks.HOOK_DEAD_BRANCH.report(mistake.message, file.place_at(match.start()), fix=mistake.fix)
        if file.is_command_line:
            yield _Mutation(finding, command=text, examples=examples)
        else:
            yield _Mutation(finding, own_files={os.path.relpath(file.file, root): text}, examples=examples)


def _add_files(record: HookRecord) -> Iterator[_Mutation]:
    """Provide each file of the plugin that the hook looks for in the project, or at a wrong place in the plugin."""
    source, root = record.source, record.runner.root
    finds_own_folder = source.has(_FINDS_OWN_FOLDER) or source.has(record.events.plugin_root_pattern)
    seen = set(map(os.path.basename, _FILE_NAME.findall(source.command_line.text))) if len(source.files) > 1 else set()
    for file in source.code:
        here = "" if file.is_command_line else os.path.dirname(os.path.relpath(file.file, root))
        without_variables = SHELL_VARIABLE.sub(lambda variable: " " * len(variable[0]), file.text)
        for match in _FILE_NAME.finditer(without_variables):
            name, place = os.path.normpath(match[0].lstrip("/")), file.place_at(match.start())
            is_optional = ".local." in name or is_project_file(name.removeprefix("../"), record.runner.plugin.cli)
            if is_optional or os.path.basename(name) in seen:
                continue
            seen.add(os.path.basename(name))
            paths = [path for path in (name, os.path.normpath(os.path.join(here, name))) if not path.startswith("..")]
            text = next(filter(None, (read_inside(root, root / path) for path in paths)), None)
            if text and name in paths:
                message = f"the script looks for its own file {name} in the user's project"
                fix = "build the path from the plugin's root, or from the script's own location"
                yield _Mutation(startup.RELATIVE_PATH.report(message, place, fix=fix), project_files={name: text})
            elif paths and finds_own_folder and not any(os.path.lexists(root / path) for path in paths):
                yield from _add_missing_file(record, paths, place)


def _add_missing_file(record: HookRecord, paths: list[str], place: Place) -> Iterator[_Mutation]:
    root, name = record.runner.root, os.path.basename(paths[0])
    text, fix = "", "ship the file"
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
        yield _Mutation(finding, own_files=dict.fromkeys(paths, text), expected_text=expected)
