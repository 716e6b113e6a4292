"""The YAML header of a Markdown file, read as leniently and as strictly as Claude Code reads it."""

from __future__ import annotations

import re
from dataclasses import dataclass

from dryrig.agents.loader.front_matter import MAX_CHARACTERS, parse_header, repair_line
from dryrig.core.errors import InvalidInput, Place
from dryrig.files.documents import Document

_OPENING = re.compile(r"---\s*\n")


@dataclass(frozen=True)
class Markdown:
    """`header.data` is empty where the CLI reads none; `fault` then says why, if one was evidently meant."""

    header: Document
    body: str
    fault: InvalidInput | None = None


def parse_markdown(text: str, file: str) -> Markdown:
    empty = Document(file, {}, lambda: {(): 1})
    opening = _OPENING.match(text)
    if not opening:
        late = re.search(r"^[ \t]*+---[^\n]*+\n(?:name|description):", text[:1000].replace("\r", "\n"), re.MULTILINE)
        if late and text[: late.start()].count("\n") <= 3:
            cause = "it must start at the first character of the file, with a line of just ---"
            return Markdown(empty, text, InvalidInput(cause, Place(file, 1)))
        return Markdown(empty, text)
    # Any three dashes close it, even in the middle of a line.
    end = text.find("---", opening.end())
    if end < 0:
        return Markdown(empty, text, InvalidInput("it has no closing ---", Place(file, 1)))
    source, body, first_line = text[opening.end() : end], text[end + 3 :].lstrip(), opening[0].count("\n") + 1
    if len(source) > MAX_CHARACTERS:
        raise InvalidInput(f"front matter is longer than the limit of {MAX_CHARACTERS:,} characters", Place(file, 1))
    try:
        header = parse_header(source, file, first_line)
    except InvalidInput as first_error:
        try:
            header = parse_header("\n".join(map(repair_line, source.split("\n"))), file, first_line)
        except InvalidInput:
            return Markdown(empty, body, first_error)
    fault = None
    if source.rpartition("\n")[2].strip() and text[end:].partition("\n")[0].strip("- \t"):
        place = Place(file, first_line + source.count("\n"))
        fault = InvalidInput("the --- inside this line ends it, so what follows is taken for the body", place)
    return Markdown(header, body, fault)
