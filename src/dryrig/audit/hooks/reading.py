"""What a hook's source shows with no run: it reads input that is not there."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dryrig.agents.hooks.probes import HookProbing, Misread
from dryrig.agents.plugin import Hook, Severity
from dryrig.audit.findings import Finding
from dryrig.audit.hooks.fields import STDIN, event_reads
from dryrig.audit.hooks.needs import meant_interpreter
from dryrig.audit.hooks.source import Script, Source, settings_variables
from dryrig.core.text import shorten

_SHELL_STDIN = rf"(?:\$\(|`|^[ \t]*|;\s*)(?:timeout \S+ )?cat\s*(?:-\s*)?(?:[)`|>;]|2>|$)|\bread\s|\bjq\b|{STDIN}"
# A shared library often reads these for a label, in code that the hook may never call.
_INCIDENTAL = ("session_id", "cwd", "hook_event_name", "transcript_path", "source", "agent_type")
_VARIABLE = re.compile(
    r"""(?<!\\)\$\{?([A-Z][A-Z_]+)\b|(?:environ(?:\.get\(|\[)|getenv\(|\benv[.\[]|\$?ENV[{\[])\s*["']?([A-Z][A-Z_]+)\b"""
)
_DRAINS_STDIN = re.compile(
    r"""^(?:local |export )?\w+="?\$\(\s*(?:cat(?: -)?\s*(?:\)|\|)"""
    r"""|jq(?: +-[a-mo-zA-Z]+)* +(?:'[^']*'|"[^"]*"|\.[\w.]+)"""
    r"""\s*(?:2>\s*/dev/null\s*)?\))|^cat\s*>\s*/dev/null""",
    re.MULTILINE,
)
_SPACED_JSON = re.compile(
    r"""(?:grep|sed|=~|==|^[ \t]*\*).*?"(\w+)\\?": (?![*?]|\\[?{]|\{0)(?:\\?"|true|false)""", re.MULTILINE
)
_PROGRAM_ON_STDIN = re.compile(
    r"""\b(?:python3?|node|ruby|perl)(?: +-(?: +"?\$\w+"?)*)? *<<-? *["']?(\w+)["']?.*\n(?:(?!\s*\1$).*\n)*?"""
    r""".*(?<!or )(?:sys\.stdin|process\.stdin|readFileSync\(0|STDIN)""",
    re.MULTILINE,
)
_ONLY_EXPORTS = re.compile(
    r"\A\s*+(?:set .*+\s++)?((?:export \w+=[^\n;&|]*+[\s;]*+)++)(?:echo [^\n>$]*+\s*+)*+(?:exit 0\s*+)?\Z"
)

_EXITS_WITH_2 = re.compile(r"(?m)^[^#\n]*?(\bexit 2\b|[eE]xit\(2\))")
# By itself, or through a program whose failure it passes on.
_MAY_WRITE_STDERR = (
    r"(?im)>\s*&\s*2|stderr|fd/2|console\.(?:error|warn)|\b(?:logging|warn|abort|die|subprocess|child_process)\b"
    r"|writeSync\(2|^(?!.*(?:grep|\[|test )).*(?:\|\|\s*exit 2|\bif ! )|\$\?"
)


class Flaw(NamedTuple):
    """`at` is an offset in the script."""

    code: str
    message: str
    fix: str
    script: Script
    at: int
    misread: Misread | None = None
    severity: Severity = "warning"

    def finding(self, component: str) -> Finding:
        text = self.script.text
        return Finding(
            code=self.code,
            severity=self.severity,
            message=self.message,
            file=self.script.file,
            line=self.script.line_at(self.at),
            evidence=shorten(text[text.rfind("\n", 0, self.at) + 1 :].partition("\n")[0] or self.script.interpreter),
            fix=self.fix,
            component=component,
        )


def read_sources(sources: Sequence[tuple[Hook, Source]], probing: HookProbing) -> list[list[Flaw]]:
    """The flaws of each hook. A script that serves several hooks may read the fields of any of them."""
    flaws = []
    reads = {script: event_reads(script) for script in {one for _, source in sources for one in source.scripts}}
    for hook, source in sources:
        found = [
            *_misspelt_interpreter(source),
            *_variables(hook, source, probing),
            *_unexpanded_settings(hook, source),
            *_stdin_faults(hook, source, probing),
            *_mute_refusals(hook, source, probing),
        ]
        for script in (script for script in source.scripts if reads[script]):
            served = [other for other, theirs in sources if script in theirs.scripts]
            for misread in probing.misread_fields(served, reads[script], source.text):
                at = next(at for path, at in reads[script].items() if ".".join(path).startswith(misread.name))
                message = f"it reads the field {misread.name}, which its {hook.event} events do not have"
                message += f" with the matcher {hook.matcher}" * bool("." in misread.name and hook.matcher)
                found.append(Flaw("hook-unknown-field", message, _fix(misread), script, at, misread))
        flaws.append(found)
    return flaws


def reads_stdin(source: Source) -> bool:
    shell = (script.text for script in source.scripts if script.language == "shell")
    return source.has(STDIN) or any(re.search(_SHELL_STDIN, text, re.MULTILINE) for text in shell)


def _fix(misread: Misread) -> str:
    if misread.fix:
        return misread.fix
    if not misread.meant:
        return "move the hook to an event that has it"
    if misread.meant[0].startswith("$"):
        return f"use {misread.meant[0]}"
    return f"read {'.'.join(misread.meant)} from the JSON on stdin"


def _misspelt_interpreter(source: Source) -> Iterator[Flaw]:
    """The first word of the command line, or the #! line of the script that this word names."""
    script = source.scripts[0]
    program = word = script.text.replace('"', "").strip().partition(" ")[0]
    if started := next((one for one in source.scripts[1:] if word.endswith(f"/{os.path.basename(one.file)}")), None):
        script, program = started, started.interpreter
    if meant := meant_interpreter(os.path.basename(program)):
        message = f"it never starts: there is no interpreter {os.path.basename(program)}"
        yield Flaw("hook-never-started", message, f"write {meant}", script, 0, severity="error")


def _variables(hook: Hook, source: Source, probing: HookProbing) -> Iterator[Flaw]:
    seen = set(settings_variables(hook))
    for script in (script for script in source.scripts if script.language != "data"):
        for found in _VARIABLE.finditer(script.text):
            name = found[1] or found[2]
            if name in seen or (found[1] and script.language != "shell"):
                continue
            seen.add(name)
            misread = probing.misread_variable(hook, name)
            if misread and not _is_provided(name, source) and not _is_fallback(misread, source, script):
                message = f"it reads ${name}, which the CLI does not set for a {hook.event} hook"
                yield Flaw("hook-unknown-variable", message, _fix(misread), script, found.start(), misread)


def _unexpanded_settings(hook: Hook, source: Source) -> Iterator[Flaw]:
    for name, value in settings_variables(hook).items():
        script = next((script for script in source.scripts if name in script.text), None)
        if script and (variable := re.match(r"\$\{?[A-Z][A-Z_]+\}?(?=/)", value)):
            message = f"it reads ${name}, whose value in the settings starts with {variable[0]}, which is not expanded"
            fix = "build the path in the hook itself"
            yield Flaw("unexpanded-variable", message, fix, script, script.text.index(name))


def _is_provided(name: str, source: Source) -> bool:
    """Whether the hook sets the variable itself, from something other than its own earlier value."""
    return source.has(
        rf"""(?<![\w{{$]){name}["'\]]*\s*[=:](?![=-])(?!\s*"?\$\{{?{name}\b|\s*(?:os|process)\.)|\b(?:read|for)\s[^\n;$]*\b{name}\b"""
    )


def _is_fallback(misread: Misread, source: Source, script: Script) -> bool:
    name = misread.name
    has_default = source.has(rf"""\{{{name}:?[-=][^}}"]|{name}["'\])]*\s*(?:\|\||\?\?|or |,\s*[^"'\s])""")
    if not misread.meant:
        return has_default or source.has(rf"(?:if|\[)[^\n]*{name}")
    if misread.meant[0].startswith("$"):
        has_literal = source.has(rf"""{name}["'], *["'][^"']""")
        return has_default or has_literal or misread.meant[0][1:].lower() in source.text.lower()
    if misread.meant[0] in _INCIDENTAL and (has_default or script not in source.scripts[:2]):
        return True
    return reads_stdin(source) and (misread.meant[0] in source.text or has_default)


def _mute_refusals(hook: Hook, source: Source, probing: HookProbing) -> Iterator[Flaw]:
    """A hook that has no way to write on stderr, under a CLI that wants a reason there."""
    if probing.why_never(hook) or not probing.role(hook.event).needs_reason or source.has(_MAY_WRITE_STDERR):
        return
    for script in (script for script in source.scripts if script.language != "data"):
        if found := _EXITS_WITH_2.search(script.text):
            message = "it exits with status 2 but writes nothing on stderr, and the CLI ignores such a block"
            yield Flaw("hook-block-ignored", message, probing.role(hook.event).how_to_block, script, found.start(1))
            return


def _stdin_faults(hook: Hook, source: Source, probing: HookProbing) -> Iterator[Flaw]:
    for script in (script for script in source.scripts if script.language == "shell"):
        drains = list(_DRAINS_STDIN.finditer(script.text))
        if len(drains) > 1 and not re.search(r"\bexec\s*0?<", script.text):
            message = "it reads stdin a second time, when the first read has left nothing"
            yield Flaw("hook-input-unread", message, "read it once, as in input=$(cat)", script, drains[1].start())
        if found := _PROGRAM_ON_STDIN.search(script.text):
            message = "it passes its program as a here-document, which takes the place of the event on stdin"
            yield Flaw("hook-input-unread", message, "move the program into a file", script, found.start())
        if script is source.scripts[-1] and len(source.scripts) <= 2 and (found := _ONLY_EXPORTS.match(script.text)):
            message = "it exports variables, which end with its own shell and never reach the session"
            fix = "append the export lines to the environment file that the CLI names at the start of a session"
            yield Flaw("hook-output-ignored", message, fix, script, found.start(1))
        for found in _SPACED_JSON.finditer(script.text):
            is_field = not probing.misread_fields([hook], [(found[1],)], "") or found[1] in ("command", "file_path")
            is_compact_too = re.search(rf'"{found[1]}\\?":(?! )', script.text)
            if is_field and not is_compact_too and len(source.scripts) <= 2 and not source.has(r"\bjq\b|python|node"):
                message = f'it looks for a space after "{found[1]}":, but the CLI sends JSON with no spaces'
                yield Flaw(
                    "hook-input-unread", message, "parse the JSON, or make the space optional", script, found.start(1)
                )
    is_bare = re.search(r"""\.\w+["']?\s*$""", source.scripts[0].text) and len(source.scripts) == 2
    if is_bare and not reads_stdin(source):
        script = source.scripts[1]
        argument = re.search(r"""^\w+="?\$\{?1\b|^case "?\$1|sys\.argv\[1\]|process\.argv\[2\]""", script.text, re.M)
        if argument and probing.role(hook.event).guards | probing.role(hook.event).reviews:
            message = "it reads a command-line argument, but it is given none and never reads stdin"
            yield Flaw("hook-input-unread", message, "read the event as JSON from stdin", script, argument.start())
