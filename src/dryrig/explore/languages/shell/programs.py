"""Reads what one simple command did as steps."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Iterator, Mapping
from typing import Literal

from dryrig.explore.languages.shell import filters, jq, patterns, syntax, tests, words
from dryrig.explore.languages.shell.sites import Call
from dryrig.explore.observation import (
    Compared,
    Exited,
    FileUsed,
    InputRead,
    ModuleLoaded,
    Printed,
    ProgramUsed,
    Step,
)

_INTERPRETER = re.compile(r"(ba|da|z)?sh|python[\d.]*|node|bun|deno|tsx|ruby|perl|uv")
_SCRIPT = re.compile(r".*\.(sh|bash|py|[cm]?[jt]s|rb|pl)")
# Programs whose operands are paths, with what they do to them.
_FILE_USERS: dict[str, Literal["test", "read", "write", "list"]] = {
    **dict.fromkeys(("cat", "head", "tail", "wc", "stat", "sort", "diff", "cmp"), "read"),
    **dict.fromkeys(("touch", "mkdir", "rm", "tee"), "write"),
    **dict.fromkeys(("ls", "find"), "list"),
    "cd": "test",
}
_BUILTINS = frozenset({"cd", "read"})


@dataclasses.dataclass
class Started:
    """A command as it was run. `kinds` has a letter of `_dr_look` for each word."""

    call: Call
    argv: list[str]
    kinds: str
    folder: str
    is_bash: bool
    files: dict[str, str] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        start = syntax.prefix_length(self.argv)
        self.is_found = self.kinds[1:2] != "-" or start > 1  # After `exec`.
        self.argv, self.kinds = self.argv[start:], self.kinds[start:]
        if (index := syntax.inline_script_index(self.argv)) and "_dr_run" in self.argv[index]:
            self.argv[index] = self.call.document
        self.program = os.path.basename(self.argv[0])

    def path(self, word: str) -> str:
        return os.path.normpath(os.path.join(self.folder, word))

    def kind(self, word: str) -> str:
        return dict(zip(self.argv, self.kinds, strict=False)).get(word, "")

    def output(self) -> str:
        """Return what `echo` or `printf` prints."""
        arguments = self.argv[1:]
        if self.program == "printf":
            return _printf(arguments[arguments[:1] == ["--"] :])
        options = ""
        while arguments and re.fullmatch("-[neE]+" if self.is_bash else "-n", arguments[0]):
            options, arguments = options + arguments[0], arguments[1:]
        text = " ".join(arguments) + ("" if "n" in options else "\n")
        return _unescape_echo(text) if "e" in options or not self.is_bash else text


def is_interpreter(started: Started) -> bool:
    return bool(_INTERPRETER.fullmatch(started.program))


def before(started: Started) -> Iterator[Step]:
    """Yield the steps that come before those of a program that it starts."""
    at, argv, stream = started.call.at, started.argv, started.call.stream
    if started.program in ("echo", "printf"):
        if stream and argv[1:2] != ["-v"]:
            yield Printed(at=at, text=started.output(), stream=stream)
    elif started.program == "exit":
        if len(argv) > 1 and re.fullmatch("[0-9]{1,9}", argv[1]):
            yield Exited(at=at, status=int(argv[1]) % 256)
    elif started.program in ("[", "test"):
        yield from tests.single_brackets(started.call, argv, started.kinds, started.folder)
    else:
        if argv == ["cat"] and started.call.document and stream:
            yield Printed(at=at, text=started.call.document, stream=stream)
        for word in _scripts(started):
            yield ModuleLoaded(at=at, name=started.path(word), found=started.kind(word) != "-")
        yield from _files(started)
        if started.call.mode == "t":  # It replaces the shell, which so records no end.
            yield ProgramUsed(at=at, argv=tuple(argv), found=started.is_found)


def after(started: Started, fields: list[str], event: str, env: Mapping[str, str]) -> Iterator[Step]:
    """`fields` are those of the record that `_dr_run` writes at the end."""
    call, argv, program = started.call, started.argv, started.program
    status, (found, stdin, stdout, stderr) = int(fields[0]), fields[1:]
    if program in ("which", "type", "hash", "command"):
        for name in (word for word in argv[1:] if not word.startswith("-")):
            yield ProgramUsed(at=call.at, argv=(name,), found=status == 0, is_lookup=True)
        return
    if call.inherits_stdin and found:
        is_cat = program == "cat" and "o" in call.mode and set(argv[1:]) <= {"-", "/dev/stdin"}
        text = stdout if is_cat else stdin
        # A function inherits the input of its caller, which may be a pipe.
        if (is_cat or "i" in call.mode or "r" in call.mode) and event.startswith(text[:100].rstrip() or text):
            yield InputRead(at=call.at, empty=not text)
    if program not in (*_BUILTINS, "[", "test") or stderr:
        output = stdout if "o" in call.mode else None
        yield ProgramUsed(
            at=call.at, argv=tuple(argv), found=bool(found), exit_code=status, stdout=output, stderr=stderr or None
        )
    if searcher := filters.parse(program, argv[1:], started.files):
        inputs = [started.files[name] for name in searcher.files if name in started.files]
        if searcher.reads_stdin:
            inputs = [stdin]
        if program == "jq":
            yield from jq.steps(call.at, searcher, inputs, event, env)
        else:
            yield from _searches(started, searcher, inputs, status)


def _searches(started: Started, searcher: filters.Filter, inputs: list[str], status: int) -> Iterator[Step]:
    regexes = searcher.regexes()
    is_decisive = searcher.program in filters.GREPS and status < 2 and not searcher.options.keys() & {"v", "L"}
    for text in inputs:
        subject = text.removesuffix("\n")
        for regex in regexes:
            is_known = is_decisive and (status == 1 or len(inputs) == len(regexes) == 1)
            matched = status == 0 if is_known else patterns.search(regex, subject)
            yield Compared(at=started.call.at, operator="regex", subject=subject, pattern=regex, matched=matched)


def _scripts(started: Started) -> Iterator[str]:
    if "/" in started.argv[0] and not re.match(r"/(usr/|s?bin/)", started.argv[0]):
        yield started.argv[0]
    if is_interpreter(started):
        for word in started.argv[1:]:
            if word in ("-", "-c", "-e", "-m", "-p", "--eval") or syntax.inline_script_index(started.argv):
                break
            if not word.startswith("-") and (_SCRIPT.fullmatch(word) or started.kind(word) == "f"):
                yield word
                break


def _files(started: Started) -> Iterator[Step]:
    use, operands = _FILE_USERS.get(started.program), started.argv[1:]
    if searcher := filters.parse(started.program, operands):
        use, operands = "read", [*searcher.options.get("f", ()), *searcher.files]
    elif started.program == "find":
        operands = operands[: next((index for index, word in enumerate(operands) if word[:1] in "-(!"), None)]
    kind: Literal["file", "folder", "any"] = "file" if use == "read" else "any"
    if started.program in ("cd", "find", "mkdir"):
        kind = "folder"
    for word in operands:
        if use and started.kind(word) and not re.fullmatch(r"|[-+%].*|\d+|/dev/.*|.*\n.*", word, re.DOTALL):
            found = started.kind(word) != "-"
            yield FileUsed(at=started.call.at, path=started.path(word), found=found, use=use, kind=kind)


def _unescape_echo(text: str) -> str:
    return re.sub(r"\\[\\abefnrtv]|\\0[0-7]{1,3}", lambda found: words.unescape(found[0].replace("\\0", "\\")), text)


def _printf(arguments: list[str]) -> str:
    template, *rest = arguments or [""]

    def fill(found: re.Match[str]) -> str:
        if found[0] == "%%" or found[0].startswith("\\"):
            return words.unescape(found[0].replace("%%", "%"))
        argument = rest.pop(0) if rest else ""
        return _unescape_echo(argument) if found[0].endswith("b") else argument

    text = ""
    while True:
        count = len(rest)
        text += re.sub(r"%%|%[-+ #\d.]*[a-zA-Z]|\\(?:[0-7]{1,3}|x\w\w|.)", fill, template)
        if len(rest) in (0, count):
            return text
