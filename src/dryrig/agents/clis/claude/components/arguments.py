"""How Claude Code puts arguments into a skill or command, and what goes wrong with that."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from dryrig.agents.components import code_blocks, line_at, place_in_body, without_code
from dryrig.agents.loader.fields import as_list
from dryrig.agents.plugin import Component, Kind
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.edits import Replace
from dryrig.core.text import count, shorten
from dryrig.rules import components

INLINE_COMMAND = re.compile(r"(?<!\S)!`([^`]+)`|```!\s*+((?s:.*?))\n?```")

_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")
_MARKS = tuple(f"{ordinal}-argument" for ordinal in _ORDINALS)
_MAX_PLACEHOLDERS = 500
_MANY_AMOUNTS = 3
# One backslash escapes a placeholder, and two do not. A number has one digit, and is not evidently an amount.
_PLACEHOLDER = (
    r"(?<!(?<!\\)\\)\$(?:ARGUMENTS\[(?P<item>\d{1,6})\]|ARGUMENTS"
    r"|(?<!\b[A-Z]\$)(?<!\b[A-Z]{2}\$)(?P<number>\d)(?!\w|\.\d|,\d{3}(?!\d))%s)"
)
# Claude Code spares an awk program only if it does nothing but print fields.
_SPARED = re.compile(
    r"""\b[gmn]?awk(?: +-F *(?:'[^'$\n]*'|"[^"$\n]*"|[^\s'"$]+))? +'\{ *print *\$\d+(?:[ ,]*\$\d+)* *\}'"""
)
_SLOT = re.compile(r"<[^<>]*+>|\[(?:[^\[\]]|\[[^\[\]]*+\])*+\]")

# The places where a dollar sign and a number have another meaning.
_AMOUNT_AFTER = re.compile(
    r"\+|\s?[-\u2013]\s?\$?\d\d|[-\u2013]\d|\s?/\s?(?:mo|month|yr|year|hr?|hour|day|GB|1?M|MTok|user)\b"
    r"| per | [mb]illion"
)
_AMOUNT = re.compile(r"\$\d[.,]?\d")
_AMOUNT_BEFORE = re.compile(
    r"(?i)(?:[~≈$]|\b(?:costs?|pays?|spen[dt]|saves?|worth|under|over|about|every|price)\b:? )$"
)
_OTHER_LANGUAGE = re.compile(
    r"\b(?:[gm]?awk|perl|sed|(?:ba)?sh -c)\b(?:-F ?'[^'\n]*+'|[^'\n]){0,200}+'[^']{0,2000}+'"
    r"|\b(?:SELECT|INSERT|UPDATE|WHERE|VALUES)\b.*|\.(?:replace|query)\w*\(.*"
    r"|(?:dirname|basename|[Uu]sage:) \"?\$0"
)
_SHELL_FUNCTION = re.compile(r"^([ \t]*+)(?:function )?[\w-]++ ?\(\) ?\{(?:.*\}|(?s:.{0,4000}?)^\1\})", re.MULTILINE)
_INLINE_CALL = re.compile(r"(?<![!`])`[\w.]++\([^`\n]*+`")
_OWN_ARGUMENTS = re.compile(r"\bshift\b|\bset -- |\bgetopts\b")


class Placeholder(NamedTuple):
    """One placeholder in a body. `position` is that of its argument, or None if it stands for all of them."""

    text: str
    offset: int
    position: int | None

    @property
    def is_number(self) -> bool:
        return self.text[1:].isdigit()


def placeholders(component: Component, text: str) -> list[Placeholder]:
    """Return the placeholders that Claude Code fills in, in a part of a component's body."""
    names = declared_names(component)
    named = rf"|(?P<name>{'|'.join(map(re.escape, names))})(?![\w\[])" if names else ""
    found = []
    matches = re.finditer(_PLACEHOLDER % named, _SPARED.sub(lambda awk: " " * len(awk[0]), text), re.ASCII)
    for match in islice(matches, _MAX_PLACEHOLDERS):
        number, name = match["item"] or match["number"], match.groupdict().get("name")
        index = names.index(name) if name else int(number) if number else None
        found.append(Placeholder(match[0], match.start(), index))
    return found


def declared_names(component: Component) -> list[str]:
    """Return the names that `arguments` in the front matter gives to the arguments."""
    written = (item for item in as_list(component.front_matter.get("arguments")) if isinstance(item, str))
    return [name for item in written for name in item.split() if not name.isdigit()][: len(_MARKS)]


def expand(component: Component, text: str, arguments: Sequence[str]) -> str:
    """Return a part of a component's body with the arguments filled in."""
    for placeholder in reversed(placeholders(component, text)):
        value = placeholder.text
        if placeholder.position is None:
            value = " ".join(arguments)
        elif placeholder.position < len(arguments):
            value = arguments[placeholder.position]
        text = text[: placeholder.offset] + value + text[placeholder.offset + len(placeholder.text) :]
    return text


def marked_arguments(component: Component) -> tuple[str, ...]:
    """Return the arguments to call a component with: enough for its hint and for each of its placeholders."""
    indexes = (found.position for found in placeholders(component, component.body) if found.position is not None)
    return _MARKS[: max(len(_slots(component)), 1, *(index + 1 for index in indexes if index < len(_MARKS)))]


def argument_faults(kind: Kind, component: Component) -> Iterator[Diagnostic]:
    """Yield what a call with arguments loses. `arrives` in a fault's data is the text that the model then gets."""
    found = placeholders(component, component.body) if kind != "agent" else []
    if not found:
        return
    literal = _literal(kind, component, found)
    meant = [placeholder for placeholder in found if placeholder not in literal]
    subject = f"the {kind} {component.name}"
    if meant and (fault := _counted_from_one(subject, component, meant) or _never_used(subject, component, meant)):
        yield fault
    if literal:
        yield _replaced(subject, component, literal)


def _slots(component: Component) -> list[str]:
    """Return the arguments that the hint promises. A hint that offers several forms promises nothing certain."""
    hint = component.front_matter.get("argument-hint")
    # YAML reads `[name]` as a list.
    text = hint if isinstance(hint, str) else "[argument]" * isinstance(hint, list)
    return _SLOT.findall(text[:500]) if not _SLOT.sub("", text[:500]).strip() else []


def _literal(kind: Kind, component: Component, found: list[Placeholder]) -> list[Placeholder]:
    """Return the placeholders that the author meant as text, such as a price or a field in awk."""
    body, has_hint = component.body, "argument-hint" in component.front_matter
    spans = [match.span() for pattern in (_OTHER_LANGUAGE, _SHELL_FUNCTION) for match in pattern.finditer(body)]
    for block in code_blocks(body):
        is_program = "\n#!" in block[0] or not re.match(r"\W*(?:(?:ba|z)?sh|shell|console|text|m|y|json|\n)", block[0])
        if _OWN_ARGUMENTS.search(block[0]) or (is_program and not has_hint and "!" not in block[0].split()[0]):
            spans.append(block.span())
    # Nothing says that such a skill takes arguments, so its code blocks are examples.
    prose = without_code(body) if kind == "skill" and not has_hint else body
    if kind == "skill" and not has_hint:
        # So is inline code that calls a function, as in `set_config('tenant', $1)`.
        spans += (match.span() for match in _INLINE_CALL.finditer(body))
    commands = [match.span() for match in INLINE_COMMAND.finditer(body)]

    def is_text(placeholder: Placeholder) -> bool:
        start = placeholder.offset
        return bool(
            any(first <= start < last for first, last in spans)
            or (prose[start] != "$" and not any(first <= start < last for first, last in commands))
            or _AMOUNT_AFTER.match(body, start + len(placeholder.text))
            or _AMOUNT_BEFORE.search(body[max(start - 12, 0) : start])
        )

    literal = {placeholder for placeholder in found if placeholder.is_number and is_text(placeholder)}
    # Only a hint tells placeholders from the rest, in a text that has prices or examples.
    if not has_hint and ((literal and kind == "skill") or len(_AMOUNT.findall(body)) >= _MANY_AMOUNTS):
        return [placeholder for placeholder in found if placeholder.is_number]
    # Arguments are used without gaps, so a lone `$5` is a price.
    used = {placeholder.position for placeholder in found if placeholder not in literal}
    highest = max(len(_slots(component)), 1)
    while highest + 1 in used and highest in used:
        highest += 1
    return [item for item in found if item in literal or (item.is_number and int(item.text[1:]) > highest)]


def _counted_from_one(subject: str, component: Component, meant: list[Placeholder]) -> Diagnostic | None:
    numbered = [placeholder for placeholder in meant if placeholder.position is not None]
    indexes = sorted({placeholder.position or 0 for placeholder in numbered})
    if not indexes or indexes[0] != 1 or declared_names(component):
        return None
    first = next(placeholder for placeholder in numbered if placeholder.position == 1)
    edits = []
    for placeholder in sorted(numbered, key=lambda placeholder: placeholder.position or 0):
        place, index = place_in_body(component, placeholder.offset), placeholder.position or 0
        edits.append(
            Replace(place.file, place.line, placeholder.text, placeholder.text.replace(str(index), str(index - 1)))
        )
    return components.ARGUMENT_LOST.report(
        f"{subject} counts its arguments from 1, but they start at $0: {first.text} gets the second argument",
        place_in_body(component, first.offset),
        fix="write $0 for the first argument, $1 for the second, and so on",
        edits=list(dict.fromkeys(edits)),
        arrives=_arrives(component, first),
    )


def _never_used(subject: str, component: Component, meant: list[Placeholder]) -> Diagnostic | None:
    """Once one placeholder is filled in, the arguments are no longer added below the text."""
    used = {placeholder.position for placeholder in meant}
    promised = _slots(component) or declared_names(component)
    lost = [slot for index, slot in enumerate(promised) if index not in used]
    if None in used or not lost or not used & {*range(len(promised))}:
        return None
    return components.ARGUMENT_LOST.report(
        f"{subject} takes {count(len(promised), 'argument')}, but its text leaves out {shorten(' '.join(lost), 100)}",
        place_in_body(component, meant[0].offset),
        fix=f"use ${promised.index(lost[0])} or $ARGUMENTS in the text",
        arrives=_arrives(component, meant[0]),
    )


def _replaced(subject: str, component: Component, literal: list[Placeholder]) -> Diagnostic:
    first = min(literal, key=lambda placeholder: placeholder.position or 0)
    number = (first.position or 0) + 1
    places = {(place_in_body(component, item.offset), item.text): None for item in literal}
    line = shorten(line_at(component.body, first.offset, first.offset), 80)
    message = f"{first.text} in {subject} is replaced when a call has {count(number, 'argument')} or more: {line}"
    return components.TEXT_REPLACED.report(
        message + (f" (and {len(places) - 1:,} more)" if len(places) > 1 else ""),
        place_in_body(component, first.offset),
        fix=f"write \\{first.text}",
        edits=[Replace(place.file, place.line, text, f"\\{text}") for place, text in places],
        arrives=_arrives(component, first),
    )


def _arrives(component: Component, placeholder: Placeholder) -> str:
    """Return the text around a placeholder after a marked call, up to whatever else Claude Code would change."""
    body, start, arguments = component.body, placeholder.offset, marked_arguments(component)
    before = re.split(r"\n|\$\{\w+\}|\\|`", body[max(start - 200, 0) : start])[-1]
    after = re.split(r"\n|\$\{|\\|!?`", body[start : start + 200])[0]
    return expand(component, before + after, arguments).strip()
