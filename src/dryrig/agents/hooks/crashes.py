"""Distinguishes a hook that crashed from one that made a decision. Both can exit with status 2, so stderr decides.

Only whole lines in the exact form of a shell's, an interpreter's, a launcher's or a helper's own diagnostics count.
A message that merely mentions a missing file or an error is the hook's decision.
"""

import contextlib
import posixpath
import re
import signal
from collections.abc import Iterator

from dryrig.agents.hooks.launchers import launcher_failure
from dryrig.core.text import shorten

_MAX_LINES = 400
_MAX_LINE = 600
_COLOUR = r"\x1b\[[0-9;]*m"
# Statuses that shells and wrappers such as timeout, env and docker reserve for their own failures.
_RESERVED = {
    124: "a time limit in it ran out",
    125: "its launcher failed",
    126: "it is not executable",
    127: "a command or script was not found",
}

_SHELL = r"(?:\S*/)?-?(?:ba|da|z|k|a)?sh"
# "./guard.sh: 3: " from dash, "./guard.sh: line 3: " from bash, "zsh:3: ", or just the shell's name.
_SHELL_AT = rf"(?:[^:]+: (?:(?:-c|eval|command substitution): )?(?:line )?\d+: |{_SHELL}:(?:\d+:)? )"
_INTERPRETER = r"(?:\S*/)?(?:python|pypy|Python|ruby|perl|php|node|bun|deno|lua|uv|uvx|npx|tsx|pwsh)[\d.]*"
_HELPER = (
    r"(?:\S*/)?(?:[ef]?grep|rg|jq|yq|[gmn]?awk|sed|cat|ls|cut|tr|head|tail|sort|uniq|wc|diff|cmp|find|xargs|test|\["
    r"|expr|stat|date|basename|dirname|realpath|readlink|mkdir|touch|cp|mv|rm|tee|tar|curl|env|timeout|getopt)"
)
_OS_ERROR = r"(?:No such file(?: or directory)?|Permission denied|Is a directory|Not a directory|Directory nonexistent)"

# A line like one of these means that part of the hook did not run as written, whatever its exit status.
_BROKEN = {
    "a command was not found": rf"{_SHELL_AT}(?:.+: (?:command )?not found|command not found: .+)"
    r"|(?:\S*/)?(?:env|timeout|xargs): .+: No such file or directory",
    "its script is missing": rf"{_SHELL_AT}(?:\.: )?(?:cannot open|[Cc]an't open) .+"
    rf"|{_SHELL}: [^:]+: No such file or directory"
    rf"|{_INTERPRETER}: (?:can't (?:open file|find '__main__')|No module named|Error while finding module"
    r"|cannot open) ?.*"
    rf"|{_INTERPRETER}: No such file or directory -- .+|Can't open perl script .+|Could not open input file: .+"
    r"|error: (?:Module not found|Script not found|Failed to spawn:) .+",
    "it could not be started": rf"{_SHELL_AT}.+: (?:bad interpreter|cannot execute|Exec format error).*"
    r"|Failed to run: .+|Error occurred while executing hook command: .+",
    "the CLI gives hooks sockets, which cannot be opened by path; use plain stdin and >&2": r"\S+: (?:(?:line )?\d+: )?"
    r".*/(?:dev/std(?:in|out|err)|(?:dev|proc/self)/fd/[012])'?: No such device or address",
    "the shell met a syntax error": rf"{_SHELL_AT}(?:.+: )?(?:[Ss]yntax error|unexpected EOF|parse error"
    r"|[Bb]ad substitution|conditional binary operator|arithmetic expression).*",
    "the shell met an error": rf"{_SHELL_AT}(?:.+: )?(?:unbound variable|parameter (?:null or )?not set.*"
    r"|Illegal (?:option|number).*|(?:-\S+|\S+): invalid option.*|unexpected operator"
    r"|(?:unary|binary) operator expected"
    r"|integer (?:expression )?expected|too many arguments|numeric argument required|missing `?\]'?|bad variable name"
    r"|Bad fd number|argument expected|ambiguous redirect|arg count)",
    "a helper was used wrongly": r"jq: (?:error|parse error|\d+ compile errors?|Unknown (?:option|arguments?)"
    r"|--\w+ takes|invalid JSON text|Bad JSON in)\b.*|parse error: .+ at line \d+, column \d+.*"
    r"|Usage:\s+(?:jq|[ef]?grep|sed|awk) .+"
    rf"|{_HELPER}: (?:(?:invalid|unrecognized|unknown|illegal|missing|extra) (?:option|operand|argument)"
    r"|option .*requires an argument|Unmatched|Invalid (?:regular|range|preceding|character|back|content)"
    r"|Trailing backslash|missing (?:terminating|closing)|regex parse error|-e expression #|syntax error"
    r"|(?:cmd\. )?line:? ?\d+:|conflicting matchers|character class syntax|unmatched (?:closing )?paren).*"
    rf"|Try '{_HELPER} --help' for more information\.|Try `python -h' for more information\."
    rf"|{_INTERPRETER}: bad option: .+",
    "the interpreter met a syntax error": r"syntax error at \S+ line \d+.*|Can't locate \S+ in @INC.*"
    r"|(?:PHP )?(?:Parse|Fatal) error: .+ on line \d+|.+ \((?:SyntaxError|LoadError)\)",
    "it raised an error that nothing caught": r"\S+:\d+:in [`'].+ \([A-Z][\w:]*\)|goroutine \d+ \[running\]:"
    r"|thread '.+' .*panicked at .+|Node\.js v\d+\.\d+\.\d+|Bun v\d+\.\d+\.\d+.* \(.+\)|error: Uncaught .+",
}
# These are often harmless, so they count only as the last line of a hook that failed.
_LAST_LINE_ERROR = rf"(?:{_SHELL_AT}|{_HELPER}: ).*(?:{_OS_ERROR}\)?|can't cd to .+)"
_PYTHON_FRAME = r'\s*(?:\| )?\s*File ".+", line \d+.*'
_PYTHON_ERROR = r"[A-Za-z_][\w.]*(?::.*)?"
_SCRIPT_FRAME = r"\s+at .+:\d+:\d+\)?(?: \{)?"
_SCRIPT_ERROR = r"\w*Error(?: \[\w+\])?: .*"
_ARGUMENT_ERROR = (
    r"\S+(?: \S+)*?: error: (?:the following arguments|unrecognized arguments|argument \S+:|one of the arguments"
    r"|no such option|ambiguous option).*|Error: (?:No such (?:option|command)|Missing (?:argument|option|command)"
    r"|Got unexpected extra|Invalid value for).*|flag provided but not defined: .+"
)
# A heading under which a hook passes on another program's error, as in "The tests fail:".
_HEADING = (
    r"(?i)(?!.*\b(?:hook|guard|internal|unexpected|crash\w*|exception)\b).*"
    r"\b(?:fail\w*|block\w*|refus\w*|denied|found|fix|problems?|errors|invalid|broken|must)\b.*:"
)


def why_crashed(
    exit_code: int | None, stdout: str, stderr: str, *, command: str = "", checked_file: str = "", blocks: bool = False
) -> str:
    """Return why a hook counts as broken, or "" if it ran as written.

    An error in `checked_file`, the file that the event is about, is the hook's finding and not its failure. `blocks`
    says that the exit status blocks, as status 2 always does.
    """
    if exit_code is None or exit_code < 0 or 128 < exit_code < 160:
        return f"it was ended by {_signal_name(exit_code)}"
    # The output of a successful hook may quote anything, so only the start of redirected diagnostics counts.
    only_at_start = exit_code == 0 and not stderr.strip()
    if only_at_start and "2>&1" not in command:
        return ""
    blocks = blocks or exit_code == 2
    errors = _lines(stderr)
    output = [] if stdout.lstrip().startswith("{") else _lines(stdout)
    # With 2>&1 the diagnostics are on stdout.
    lines = errors or output
    if exit_code in _RESERVED:
        return f"{_RESERVED[exit_code]} (exit status {exit_code})" + (f": {shorten(lines[-1])}" if lines else "")
    for start, cause, evidence in _error_reports(lines, exit_code):
        if only_at_start and start > 0:
            continue
        if not (blocks or only_at_start) or not _is_passed_on(lines, start, checked_file):
            return f"{cause}: {shorten(evidence)}"
    # pnpm and yarn report their own failures on stdout.
    for stream in (errors, output if exit_code else output[:1]):
        index = launcher_failure(stream, command, blocks=blocks) if stream else None
        if index is not None and not (blocks and _is_about(stream[index:], checked_file)):
            return f"its launcher failed: {shorten(stream[index].strip())}"
    return ""


def _lines(text: str) -> list[str]:
    """Return the lines that are not blank, without colours. Of a long output, only both ends are kept."""
    lines = [line for line in text.splitlines() if line.strip()]
    if len(lines) > _MAX_LINES:
        lines = lines[: _MAX_LINES // 2] + lines[-_MAX_LINES // 2 :]
    return [re.sub(_COLOUR, "", line[:_MAX_LINE]).rstrip() for line in lines]


def _is_about(lines: list[str], checked_file: str) -> bool:
    """Return whether the first line says that a tool cannot parse the file that the event is about."""
    name = re.escape(posixpath.basename(checked_file))
    return bool(name and re.search(rf"(?:^|(?:parse|TOML file)\b.*[ `/]){name}\b", lines[0]))


def _error_reports(lines: list[str], exit_code: int) -> Iterator[tuple[int, str, str]]:
    """Yield the first line's index, the cause and the most informative line of each error report."""
    yield from _tracebacks(lines, exit_code)
    for index, line in enumerate(lines):
        for cause, pattern in _BROKEN.items():
            if not re.fullmatch(pattern, line):
                continue
            start = index
            if line.startswith(("Node.js", "Bun ")):  # These end a report with their version.
                start = next((at for at in range(index) if re.fullmatch(_SCRIPT_ERROR, lines[at])), index)
            yield start, cause, lines[start]
        if exit_code and re.fullmatch(_ARGUMENT_ERROR, line) and any(re.match("[Uu]sage", other) for other in lines):
            yield index, "it was given arguments that it does not take", line
    if exit_code and lines and re.fullmatch(_LAST_LINE_ERROR, lines[-1]):
        yield len(lines) - 1, "a command in it failed", lines[-1]


def _tracebacks(lines: list[str], exit_code: int) -> Iterator[tuple[int, str, str]]:
    """Yield tracebacks as `_error_reports` does, except one inside a longer report with a status other than 1."""
    for frame, error_line in ((_PYTHON_FRAME, _PYTHON_ERROR), (_SCRIPT_FRAME, _SCRIPT_ERROR)):
        frames = [index for index, line in enumerate(lines) if re.fullmatch(frame, line)]
        if not frames:
            continue
        around = range(frames[-1] + 1, len(lines)) if frame is _PYTHON_FRAME else range(frames[0] - 1, -1, -1)
        error = next((index for index in around if re.fullmatch(error_line, lines[index])), None)
        if error is None:
            continue
        start = min(frames[0], error)
        if start > 0 and lines[start - 1].startswith("Traceback"):
            start -= 1
        if exit_code == 1 or start == 0 or max(error, frames[-1]) == len(lines) - 1:
            is_syntax = lines[error].startswith(("SyntaxError", "IndentationError", "TabError"))
            cause = "the interpreter met a syntax error" if is_syntax else "it raised an error that nothing caught"
            yield start, cause, lines[error]


def _is_passed_on(lines: list[str], start: int, checked_file: str) -> bool:
    """Return whether the hook passes on the error at `start` as its reason, rather than suffering it."""
    name = posixpath.basename(checked_file)
    # The file must be the location of the error, as in `x.sh: line 3:` or `File "x.py", line 3`.
    place = re.compile(rf'(?:\s*File ")?(?:[^:"]*/)?{re.escape(name)}(?:", line |: ?(?:line )?)\d+')
    if name and any(place.match(line) for line in lines):
        return True
    return any(re.fullmatch(_HEADING, line) for line in lines[:start])


def _signal_name(exit_code: int | None) -> str:
    if exit_code is not None:
        with contextlib.suppress(ValueError):
            return f"the signal {signal.Signals(abs(exit_code) % 128).name}"
    return "a signal"
