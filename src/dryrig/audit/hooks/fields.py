"""Which fields of its event a script reads, in jq, Python, JavaScript, Ruby or Perl."""

from __future__ import annotations

import re
from collections.abc import Iterator

from dryrig.audit.hooks.source import Script

FieldPath = tuple[str, ...]

STDIN = r"stdin|STDIN|readFileSync\(\s*0|\bopen\(0\)|Stdin"
_JQ = (
    r"\bjq\b(?P<options>(?:\s+-[\w-]+)*+)\s+"
    r"""(?:'(?P<single>[^']*+)'|"(?P<double>(?:\\.|[^"\\])*+)"|(?P<bare>\.[\w.]+))"""
)
_ASSIGNMENT = re.compile(r"(?<![\w.])(\$?\w+)(?:\s*:\s*[\w\[\], .]{1,60})?\s*=(?![=>~])\s*([^;\n]*)")
_PARSE = r"(?:json\.loads?|JSON\.parse|decode_json)\("
_STEP = (
    r"""(?:\.get\(\s*["'](\w+)["'](?:\s*,\s*(?:\{\}|""|''|None))?\s*\)?|(?:\?\.)?\[["'](\w+)["']\]"""
    r"""|\??\.(\w+)\b(?!\()|(?:->)?\{["']?(\w+)["']?\})"""
)


def event_reads(script: Script) -> dict[FieldPath, int]:
    """The paths that `script` reads in its event, each with its offset. Only what surely is the event is followed."""
    if script.language == "data":
        return {}
    reads = dict(_jq_reads(script.text)) if script.language == "shell" else {}
    text = script.text
    if not re.search(STDIN, text):
        return reads
    assignments = [(found[1], found[2]) for found in _ASSIGNMENT.finditer(text)]
    raw = [name for name, value in assignments if re.search(STDIN, value) and not re.search(_PARSE, value)]
    raw += re.findall(r"(\w+)\s*\+=\s*(?:chunk|c|d|data)\b", text)
    event = rf"{_PARSE}\s*(?:[^;\n]{{0,40}}?(?:{STDIN})|(?:{'|'.join(map(re.escape, raw[:20])) or '$^'})\b)"
    held: dict[str, FieldPath] = {
        name: ()
        for name, value in assignments
        if re.match(rf"\(?(?:await )?{event}", value)
        and not re.search(r"\)\s*(?:\[|\??\.(?!read|toString|trim|strip))", value)
    }
    for found in re.finditer(rf"{event}[^;\n)]{{0,40}}\)+(?={_STEP})", text):
        reads.setdefault(_steps(text, found.end()), found.start())
    for name, value in assignments if held else ():
        start = re.match(r"\(?(\$?\w+)", value)
        if start and held.get(start[1]) == () and _steps(value, start.end()) == ("tool_input",):
            held[name] = ("tool_input",)
    for name, prefix in list(held.items())[:20]:
        if sum(other == name and not re.match(r"\{\}|null|None", value) for other, value in assignments) > 1:
            continue
        for found in re.finditer(rf"(?<![\w.]){re.escape(name)}(?={_STEP})", text):
            reads.setdefault(prefix + _steps(text, found.end()), found.start())
    for found in re.finditer(rf"(?:const|let|var) \{{([^{{}}]{{1,300}})\}} = (?:{event}|(\w+)\s*(?:;|$))", text, re.M):
        base = held.get(found[2]) if found[2] else ()
        for key in re.findall(r"(?:^|,)\s*(\w+)", found[1]) if base is not None else ():
            reads.setdefault((*(base or ()), key), found.start())
    return {path: at for path, at in reads.items() if path}


def _steps(text: str, at: int) -> FieldPath:
    path: list[str] = []
    step = re.compile(rf"(?:\s*(?:or|\|\||\?\?)\s*\{{\}}\s*\))?{_STEP}")
    while len(path) < 2 and (found := step.match(text, at)):
        path.append("".join(found.groups("")))
        at = found.end()
    return tuple(path)


def _jq_reads(text: str) -> Iterator[tuple[FieldPath, int]]:
    held = re.findall(r"""(\w+)="?(?:\$\(|`)\s*cat\s*(?:-\s*)?(?:2>\s*/dev/null\s*)?[)`]""", text)
    event = rf"""\$\{{?(?:{"|".join(held) or "$^"})\b"""
    for found in re.finditer(_JQ, text):
        before = text[text.rfind("\n", 0, found.start()) + 1 : found.start()]
        after = text[found.end() :].partition("\n")[0]
        is_fed = re.search(rf"""(?:{event}\}}?"?|\bcat)\s*\|\s*$""", before) or re.match(rf'\s*<<<\s*"?{event}', after)
        is_direct = (
            not held and not re.search(r"\|\s*$", before) and re.match(r"\s*(?:2>\s*\S+?\s*)?(?:[)`|]|$)", after)
        )
        if (is_fed or is_direct) and not re.search(r"-\w*[nRs]", found["options"]):
            program = (found["single"] or found["double"] or found["bare"] or "").partition("|")[0]
            for path in re.findall(r"(?<![\w\])?$])\.(\w+(?:\.\w+)?)", re.sub(r'"[^"]*"', "", program)):
                yield tuple(path.split(".")), found.start()
