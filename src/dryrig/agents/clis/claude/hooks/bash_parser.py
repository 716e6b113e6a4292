"""Splits a Bash command line into simple commands, as far as Claude Code does when it evaluates a hook's `if`."""

import re

import msgspec

_MAX_LENGTH = 10_000
_MAX_NESTING = 40
# Words that only introduce the command after them, or close a construct.
_KEYWORDS = frozenset({"if", "then", "elif", "else", "fi", "while", "until", "do", "done", "!"})
_OPAQUE = frozenset({"{", "}", "case", "function", "select", "coproc"})
_REDIRECTION = re.compile(r"\d*(?:<<<|<<-?|>>|>\||[<>]&?)|&>>?")
_VARIABLE = re.compile(r"\$([A-Za-z_]\w*|[\d?$!#-])")
# A placeholder for a value that is known only when the command runs.
_UNKNOWN = "\0"


class Opaque(Exception):
    """Raised when the CLI cannot tell what a command line would run."""


class Command(msgspec.Struct):
    """One simple command."""

    words: list[str] = []  # The program and its arguments, without quotes.
    assignments: list[str] = []
    written: list[str] = []  # The assignments and words as they are written.
    open_ended: bool = False  # A word is known only when the command runs.


def simple_commands(line: str) -> list[Command]:
    """Return every command in `line`, including those in substitutions. Raises Opaque where the CLI gives up."""
    if len(line) > _MAX_LENGTH or _UNKNOWN in line or re.search(r"\\[ \t]", line):
        raise Opaque
    parser = _BashParser(line)
    parser.read_list(closer="", depth=0)
    return parser.commands


class _BashParser:
    """A recursive parser for one command line. `at` is its position in the line."""

    def __init__(self, line: str) -> None:
        self.line = line
        self.at = 0
        self.commands: list[Command] = []
        self.variables = {"HOME": "$HOME"}
        self.here_documents: list[str] = []

    def take(self, text: str) -> bool:
        """Advance past `text` if it comes next, and return whether it did."""
        found = self.line.startswith(text, self.at)
        if found:
            self.at += len(text)
        return found

    def read_list(self, closer: str, depth: int) -> None:
        """Read commands up to `closer`, or to the end of the line if that is empty."""
        if depth > _MAX_NESTING:
            raise Opaque
        command = Command()
        while self.at < len(self.line):
            char = self.line[self.at]
            if char == closer:
                self.at += 1
                self.finish(command)
                return
            if self.take(" ") or self.take("\t") or self.take("\\\n"):
                continue
            if char == "#":
                self.at += len(self.line[self.at :].partition("\n")[0])
            elif redirection := _REDIRECTION.match(self.line, self.at):
                self.read_redirection(redirection, closer, depth)
            elif char in ";&|\n":
                self.at += 1
                self.finish(command)
                command = Command()
                if char == "\n":
                    self.skip_here_documents()
            elif char == "(" and not command.words and not self.line.startswith("((", self.at):
                self.at += 1
                self.read_list(")", depth + 1)
            elif char in "()":
                raise Opaque
            else:
                start = self.at
                self.add(command, self.read_word(closer, depth), self.line[start : self.at])
        if closer:
            raise Opaque
        self.finish(command)

    def add(self, command: Command, word: str, written: str) -> None:
        if not command.words:
            if written in _KEYWORDS:
                return
            if re.match(r"[A-Za-z_]\w*\+?=", written):
                command.assignments.append(word)
                command.written.append(written)
                return
            if written in _OPAQUE or _UNKNOWN in word:
                raise Opaque
        command.open_ended |= word == _UNKNOWN
        command.words.append(word)
        command.written.append(written)

    def finish(self, command: Command) -> None:
        if command.words[:1] == ["for"]:
            self.variables.update(dict.fromkeys(command.words[1:2], _UNKNOWN))
        elif command.words:
            self.commands.append(command)
        else:
            for assignment in command.assignments:
                name, _, value = assignment.partition("=")
                self.variables[name] = value

    def read_redirection(self, redirection: re.Match[str], closer: str, depth: int) -> None:
        self.at = redirection.end()
        while self.take(" "):
            pass
        start = self.at
        target = self.read_word(closer, depth)
        if self.at == start or _UNKNOWN in target:
            raise Opaque
        if redirection[0].lstrip("0123456789") in ("<<", "<<-"):
            if target == self.line[start : self.at]:  # With an unquoted delimiter, the body is expanded.
                raise Opaque
            self.here_documents.append(target)

    def skip_here_documents(self) -> None:
        for delimiter in self.here_documents:
            end = re.compile(rf"^\t*{re.escape(delimiter)}$", re.MULTILINE).search(self.line, self.at)
            if end is None:
                raise Opaque
            self.at = end.end()
        self.here_documents.clear()

    def read_word(self, closer: str, depth: int) -> str:
        """Read one word, and return it without quotes and with known variables filled in."""
        pieces: list[str] = []
        unquoted = ""
        in_quotes = False
        has_unknown_variable = False
        while self.at < len(self.line):
            char = self.line[self.at]
            if not in_quotes and (char in " \t\n;&|<>()" or char == closer):
                break
            if self.take('"'):
                in_quotes = not in_quotes
            elif not in_quotes and self.take("'"):
                text, closed, _ = self.line[self.at :].partition("'")
                if not closed:
                    raise Opaque
                self.at += len(text) + 1
                pieces.append(text)
            elif self.take("\\"):
                escaped = self.line[self.at : self.at + 1]
                self.at += 1
                pieces.append("\\" + escaped if in_quotes and escaped not in '"\\$`\n' else escaped.strip("\n"))
            elif variable := _VARIABLE.match(self.line, self.at):
                self.at = variable.end()
                value = self.variables.get(variable[1], _UNKNOWN)
                if _UNKNOWN in value and (in_quotes or variable[1] in self.variables):
                    raise Opaque
                has_unknown_variable |= value == _UNKNOWN
                pieces.append(value)
            elif char in "$`":
                pieces.append(self.read_expansion(in_quotes, depth))
            else:
                self.at += 1
                pieces.append(char)
                unquoted += "" if in_quotes else char
        if in_quotes or (has_unknown_variable and len(pieces) > 1) or re.search(r"\{[^{}]*(,|\.\.)[^{}]*\}", unquoted):
            raise Opaque
        return "".join(pieces)

    def read_expansion(self, in_quotes: bool, depth: int) -> str:
        """Read what starts with `$` or a backtick and is not a plain variable."""
        if arithmetic := re.compile(r"\$\(\([\d\s+*/%-]*\)\)").match(self.line, self.at):
            self.at = arithmetic.end()
            return arithmetic[0]
        # The usual way to pass a commit message, which the CLI reads as plain text.
        if message := re.compile(r"\$\(cat <<'(\w+)'\n(.*?)\n\1\n\s*\)", re.DOTALL).match(self.line, self.at):
            self.at = message.end()
            return message[2]
        if self.line.startswith(("$((", "${", "$@", "$*"), self.at) or (not in_quotes and self.take("$'")):
            raise Opaque
        for opener, closer in (("$(", ")"), ("`", "`")):
            if self.take(opener):
                self.read_list(closer, depth + 1)
                return _UNKNOWN
        self.at += 1
        return "$"
