"""The fields of its event that a script reads, in jq, Python, JavaScript, Ruby or Perl."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator

from dryrig.audit.hooks.static_analysis.scripts import HookSource, SourceFile

FieldPath = tuple[str, ...]

_STDIN = r"stdin|STDIN|readFileSync\(\s*0|\bopen\(0\)|Stdin"
_SHELL_STDIN = re.compile(
    r"(?m)(?:\$\(|`|^[ \t]*|;\s*)(?:timeout \S+ )?cat\s*(?:-\s*)?(?:[)`|>;]|2>|$)|\bread\s|\bjq\b"
)
_MAX_VARIABLES, _MAX_FUNCTIONS = 20, 100
_JQ_CALL = (
    r"\bjq\b(?P<options>(?:\s+-[\w-]+)*+)\s+"
    r"""(?:'(?P<single>[^']*+)'|"(?P<double>(?:\\.|[^"\\])*+)"|(?P<bare>\.[\w.]+))"""
)
_ASSIGNMENT = re.compile(r"(?<![\w.])(\$?\w+)(?: *: *[\w\[\], .]{1,60})?\s*=(?![=>~])\s*([^;\n]*)")
_PARSE_JSON = r"(?:json\.loads?|JSON\.parse|decode_json)\("
# One access of a key: .get("key"), ["key"], .key or ->{key}.
_ACCESS = (
    r"""(?:\.get\(\s*["'](\w+)["'](?:\s*,\s*(?:\{\}|""|''|None))?\s*\)?|(?:\?\.)?\[["'](\w+)["']\]"""
    r"""|\??\.(\w+)\b(?!\()|(?:->)?\{["']?(\w+)["']?\})"""
)
# A function's body is the rest of its line, and the lines after it that are indented further.
_FUNCTION = re.compile(
    r"(?m)^(?P<indent>[ \t]*+)(?:export )?"
    r"(?:(?:async )?(?:def|function) (?P<name>\w+)|const (?P<variable>\w+) = (?:async )?)"
    r"\((?P<parameters>[^(){}]*+)\)(?=(?P<body>.*+(?:\n++(?P=indent)[ \t].*+)*+))"
)
_NEXT_ACCESS = re.compile(rf"(?:\s*(?:or|\|\||\?\?)\s*\{{\}}\s*\))?{_ACCESS}")


def fields_read(file: SourceFile) -> dict[FieldPath, int]:
    """Return the paths that a file reads in its event, each with the offset of its first use.

    Only values that are certainly the event are followed.
    """
    reads = dict(_jq_reads(file.text)) if file.is_shell else {}
    if re.search(_STDIN, file.text):
        for path, offset in _parsed_json_reads(file.text):
            if path:
                reads.setdefault(path, offset)
    return reads


def reads_stdin(source: HookSource) -> bool:
    """Return whether any file of a hook reads stdin."""
    shell_files = (file for file in source.files if file.is_shell)
    return source.has(_STDIN) or any(_SHELL_STDIN.search(file.text) for file in shell_files)


def mentions_key(text: str, key: str) -> bool:
    """Return whether code uses `key` as the key of an object, and not just as the name of a variable."""
    for match in re.finditer(rf"{key}\b", text):
        before = text[max(match.start() - 40, 0) : match.start()]
        after = text[match.end() : match.end() + 200]
        ends_pattern = re.match(r"\s*(?:[,:=][^;{}]*(?:\{\})?\s*)?\}\s*[=)]", after)
        is_destructured = before.rstrip().endswith(("{", ",")) and ends_pattern
        if is_destructured or before.endswith((".", '"', "'", ">{")):
            return True
    return False


def _parsed_json_reads(text: str) -> Iterator[tuple[FieldPath, int]]:
    assignments = _ASSIGNMENT.findall(text)
    raw_input = [name for name, value in assignments if re.search(_STDIN, value) and not re.search(_PARSE_JSON, value)]
    raw_input += re.findall(r"(\w+)\s*\+=\s*(?:chunk|c|d|data)\b", text)
    raw_names = "|".join(map(re.escape, raw_input[:_MAX_VARIABLES])) or "$^"
    parse_event = rf"{_PARSE_JSON}\s*(?:[^;\n]{{0,40}}?(?:{_STDIN})|(?:{raw_names})\b)"
    for match in re.finditer(rf"{parse_event}[^;\n)]{{0,40}}\)+(?={_ACCESS})", text):
        yield _path_at(text, match.end()), match.start()

    variables = _event_variables(assignments, parse_event)
    for name, prefix in list(variables.items())[:_MAX_VARIABLES]:
        values = [value for other, value in assignments if other == name and not re.match(r"\{\}|null|None", value)]
        if len(values) <= 1:
            for match in re.finditer(rf"(?<![\w.]){re.escape(name)}(?={_ACCESS})", text):
                yield prefix + _path_at(text, match.end()), match.start()
    events = [re.escape(name) for name, prefix in variables.items() if not prefix][:_MAX_VARIABLES]
    yield from _parameter_reads(text, "|".join([rf"{parse_event}(?:[^(),\n]|\([^()]*\))*\)", *events]), set())

    destructuring = rf"(?m)(?:const|let|var) \{{([^{{}}]{{1,300}})\}} = (?:{parse_event}|(\w+)\s*(?:;|$))"
    for match in re.finditer(destructuring, text):
        if not match[2] or match[2] in variables:
            for key in re.findall(r"(?:^|,)\s*(\w+)", match[1]):
                yield (*variables.get(match[2], ()), key), match.start()


def _parameter_reads(text: str, event: str, followed: set[int]) -> Iterator[tuple[FieldPath, int]]:
    """Yield the reads in each function whose every call gives it what matches `event`, as the same argument."""
    called = set(re.findall(rf"\b(\w++)\((?:[^,()\n]*+,)*?\s*+(?:{event})", text))
    for function in _functions(text) if called else ():
        name, body = function["name"] or function["variable"], function["body"]
        if function.start() in followed or name not in called:
            continue
        calls = [call.end() for call in re.finditer(rf"(?<![\w.])(?<!def )(?<!function ){name}\(", text)]
        for index, parameter in enumerate(re.findall(r"(?:^|,)\s*(\w*)", function["parameters"])):
            argument = re.compile(rf"(?:[^,()]*,){{{index}}}\s*(?:{event})\s*[,)]")
            is_event = parameter and calls and all(argument.match(text, at) for at in calls)
            if is_event and not re.search(rf"(?<![\w.]){parameter}\s*(?:=(?!=)|=>|\bin\b|\bof\b)", body):
                followed.add(function.start())
                for match in re.finditer(rf"(?<![\w.]){parameter}(?={_ACCESS})", body):
                    yield _path_at(body, match.end()), function.start("body") + match.start()
                yield from _parameter_reads(text, f"{event}|{parameter}", followed)


@functools.lru_cache(maxsize=1)
def _functions(text: str) -> list[re.Match[str]]:
    return list(_FUNCTION.finditer(text))[:_MAX_FUNCTIONS]


def _event_variables(assignments: list[tuple[str, str]], parse_event: str) -> dict[str, FieldPath]:
    """Return the variables that hold the parsed event or its tool input, each with that value's path."""
    variables: dict[str, FieldPath] = {}
    for name, value in assignments:
        is_indexed = re.search(r"\)\s*(?:\[|\??\.(?!read|toString|trim|strip))", value)
        if re.match(rf"\(?(?:await )?{parse_event}", value) and not is_indexed:
            variables[name] = ()
    for name, value in assignments:
        start = re.match(r"\(?(\$?\w+)", value)
        if start and variables.get(start[1]) == () and _path_at(value, start.end()) == ("tool_input",):
            variables[name] = ("tool_input",)
    return variables


def _path_at(text: str, offset: int) -> FieldPath:
    """Return the first two keys of the chain of accesses that starts at `offset`."""
    path: list[str] = []
    while len(path) < 2 and (match := _NEXT_ACCESS.match(text, offset)):
        path.append("".join(match.groups("")))
        offset = match.end()
    return tuple(path)


def _jq_reads(text: str) -> Iterator[tuple[FieldPath, int]]:
    variables = re.findall(r"""(\w+)="?(?:\$\(|`)\s*cat\s*(?:-\s*)?(?:2>\s*/dev/null\s*)?[)`]""", text)
    event = rf"""\$\{{?(?:{"|".join(variables) or "$^"})\b"""
    for call in re.finditer(_JQ_CALL, text):
        before = text[text.rfind("\n", 0, call.start()) + 1 : call.start()]
        after = text[call.end() :].partition("\n")[0]
        is_piped = re.search(rf"""(?:{event}\}}?"?|\bcat)\s*\|\s*$""", before)
        is_here_string = re.match(rf'\s*<<<\s*"?{event}', after)
        has_no_file = re.match(r"\s*(?:2>\s*\S+?\s*)?(?:[)`|]|$)", after)
        reads_stdin = not variables and not re.search(r"\|\s*$", before) and has_no_file
        if (is_piped or is_here_string or reads_stdin) and not re.search(r"-\w*[nRs]", call["options"]):
            program = (call["single"] or call["double"] or call["bare"] or "").partition("|")[0]
            for path in re.findall(r"(?<![\w\])?$])\.(\w+(?:\.\w+)?)", re.sub(r'"[^"]*"', "", program)):
                yield tuple(path.split(".")), call.start()
