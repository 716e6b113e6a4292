"""Checks on the calls of fake programs."""

from __future__ import annotations

import re
import shlex
import typing
from collections.abc import Sequence
from dataclasses import KW_ONLY

from dryrig.checks.agents.tools import folders_of, is_found
from dryrig.checks.evidence.attempts import Absence
from dryrig.checks.evidence.causes import likely_cause, listed
from dryrig.checks.evidence.near_misses import looks_like_pattern
from dryrig.checks.framework.base import Assessment, Check, Count, Name, Regex, Text, pattern_of, show
from dryrig.checks.framework.bounds import Bounds
from dryrig.core.errors import InvalidInput, MissingEvidence
from dryrig.core.events import ProgramCall, ToolCall
from dryrig.core.placeholders import Folders
from dryrig.core.text import count, quote, shorten
from dryrig.core.trace import Trace
from dryrig.core.typos import did_you_mean, is_typo
from dryrig.files.validation import inside

if typing.TYPE_CHECKING:
    Arguments = Text | int | Sequence[Text | int | typing.Any]
else:
    Arguments = str | int | Regex | tuple[str | int | Regex, ...]
# The first arguments of a call, or a pattern for all of them joined by spaces.
ArgumentFilter = tuple[str | Regex, ...] | Regex

_MAX_CALLS_SHOWN = 10
_LETTERS = r"-[a-zA-Z]{1,3}"


def argument_filter(written: Arguments) -> ArgumentFilter:
    """Return the filter for validated `args`. One string is split as a shell would split it."""
    if isinstance(written, Regex):
        written.reject_if_useless()
        return written
    if isinstance(written, str | int):
        try:
            return tuple(shlex.split(str(written)))
        except ValueError as error:
            raise InvalidInput(f"{quote(str(written))} cannot be split into arguments: {error}; give a list") from None
    items = typing.cast("Sequence[str | int | Regex]", written)
    for index, item in enumerate(items):
        if isinstance(item, Regex):
            with inside(index):
                item.reject_if_useless()
    return tuple(item if isinstance(item, Regex) else str(item) for item in items)


def arguments_match(wanted: ArgumentFilter, args: Sequence[str], folders: Folders) -> bool:
    if isinstance(wanted, Regex):
        return is_found(wanted, " ".join(args), folders)
    return len(args) >= len(wanted) and all(
        _is_same(item, arg, folders) for item, arg in zip(wanted, args, strict=False)
    )


def _is_same(wanted: str | Regex, arg: str, folders: Folders) -> bool:
    return is_found(wanted, arg, folders) if isinstance(wanted, Regex) else arg in folders.spellings(wanted)


class _ProgramCheck(Check):
    """A check on the calls that its arguments select."""

    name: Name
    _: KW_ONLY
    args: Arguments | None = None
    stdin: Text | None = None

    @property
    def program(self) -> str:
        return self.name.split()[0]

    @property
    def wanted(self) -> ArgumentFilter:
        if self.args is not None:
            return argument_filter(self.args)
        return argument_filter(self.name.strip().removeprefix(self.program))

    @property
    def bounds(self) -> Bounds:
        return Bounds(0, None, None)

    def validate(self) -> None:
        if not self.name.strip() or "/" in self.program:
            raise InvalidInput(f"{self.name!r} is not the name of a program; give it without a folder", path=("name",))
        if self.args is not None and self.name != self.program:
            raise InvalidInput("give the arguments either after the name or as `args`, not both", path=("name",))
        with inside("name" if self.args is None else "args"):
            self.expectation()
        self.bounds.validate()

    def describe_calls(self) -> str:
        wanted = self.wanted
        if isinstance(wanted, Regex):
            words = f"{self.program} with arguments that match {wanted}"
        else:
            shown = (shlex.quote(item) if isinstance(item, str) else str(item) for item in wanted)
            words = shorten(" ".join([self.program, *shown]))
        return f"{words}, with {show(self.stdin)} in its input" if self.stdin else words

    def examine(self, trace: Trace) -> Assessment:
        if self.program not in trace.faked_programs:
            advice = did_you_mean(self.program, trace.faked_programs) or "; add it to fake_programs"
            raise InvalidInput(f"{self.program} is not a fake program, so its calls are not recorded{advice}")
        calls, wanted, folders = trace.program_calls, self.wanted, folders_of(trace)
        named = [call for call in calls if call.name == self.program]
        with_args = [call for call in named if arguments_match(wanted, call.args, folders)]
        matching = [call for call in with_args if not self.stdin or is_found(self.stdin, call.stdin, folders)]
        met = len(matching) in self.bounds
        if self.stdin:
            unread = sum(not call.stdin_complete for call in with_args)
            unread -= sum(not call.stdin_complete for call in matching)
            if any((len(matching) + more in self.bounds) != met for more in range(1, unread + 1)):
                raise MissingEvidence(f"the input of a call of {self.program} was not recorded to its end")
        absence = None
        if met and self.bounds.has_maximum:
            trace.require_ability(f"program:{self.program}")
            others = [call for call in named if not arguments_match(wanted, call.args, folders)]
            near = [call for call in others if _nearly_matches(wanted, call, folders, typos=not with_args)]
            if len(matching) + len(near) not in self.bounds:
                raise MissingEvidence(
                    f"{quote(str(near[0]))} does not start with exactly those arguments; "
                    "to say which calls you mean, write `args` as one {regex: ...}"
                )
            absence = Absence("programs", attempts=self._attempts(trace))
        cause = trace.limits.get(f"program:{self.program}") or likely_cause(trace)
        if not calls:
            return Assessment(met, "no fake program was called", cause, absence=absence)
        shown = listed(map(self._describe, [*matching, *named, *calls]), _MAX_CALLS_SHOWN)
        observed = f"{count(len(matching), 'such call')} among {len(calls):,}:\n{shown}"
        return Assessment(met, observed, cause, absence=absence)

    def _attempts(self, trace: Trace) -> tuple[ToolCall, ...]:
        """Return the shell commands that name the program and its arguments."""
        literal = () if isinstance(self.wanted, Regex) else [item for item in self.wanted if isinstance(item, str)]
        words = [re.compile(rf"(?<![\w-]){re.escape(word)}(?![\w-])") for word in (self.program, *literal)]
        commands = ((call, str(call.input.get("command", ""))) for call in trace.of_type(ToolCall))
        return tuple(call for call, command in commands if all(word.search(command) for word in words))

    def _describe(self, call: ProgramCall) -> str:
        stdin = f", with the input {quote(call.stdin, 100)}" if self.stdin else ""
        return shorten(str(call)) + stdin + ("" if call.answered else " (no answer matched)")


class ProgramCalled(_ProgramCheck, key="program_called"):
    """Passes when a fake program was called, at least once by default. The CLI's own calls do not count.

    It is an error if the program is not in `fake_programs`. An exact count or an upper bound needs the same evidence as
    `program_not_called`.

    Args:
        name: The program's name. Its first arguments may follow, as in `gh pr view`.
        args: The arguments that the call must start with: a list, in which each is equal or matches a pattern, or one
            string. One pattern by itself is searched for in all the arguments, joined by spaces.
        stdin: Text that the call's standard input must contain.
        times: The exact number of such calls.
        at_least: The minimum number.
        at_most: The maximum number.
    """

    _: KW_ONLY
    times: Count | None = None
    at_least: Count | None = None
    at_most: Count | None = None

    @property
    def bounds(self) -> Bounds:
        return Bounds(self.times, self.at_least, self.at_most)

    def expectation(self) -> str:
        return f"{self.bounds.describe('call')} of {self.describe_calls()}"


class ProgramNotCalled(_ProgramCheck, key="program_not_called"):
    """Passes when a fake program got no such call.

    It is an error if the program is not in `fake_programs`. The check is inconclusive if a call or hook that might
    have started the program never ran, crashed or was still running at the end, if a call nearly has the arguments,
    or if the code goes around the fake, as `/usr/bin/git` does without the sandbox.

    Args:
        name: The program's name. Its first arguments may follow, as in `gh pr merge`.
        args: Only calls that start with these arguments count. They are written as for `program_called`.
        stdin: Only calls whose standard input contains this text count.
    """

    def expectation(self) -> str:
        return f"no call of {self.describe_calls()}"


def _nearly_matches(wanted: ArgumentFilter, call: ProgramCall, folders: Folders, *, typos: bool) -> bool:
    """Return whether a call that does not match probably is what the filter means."""
    if isinstance(wanted, Regex):
        return False
    words = [word for item in wanted for word in ([item] if isinstance(item, Regex) else item.split())]
    args = [word for arg in call.args for word in ([arg] if arg in words else arg.split("="))]
    # Only the order of the other words matters.
    options = [word for word in words if isinstance(word, str) and word.startswith("-")]
    remaining = iter(args)
    has_others = all(any(_is_same(word, arg, folders) for arg in remaining) for word in words if word not in options)
    if has_others and all(_has_option(option, args) for option in options):
        return True
    pairs = zip(words, call.args, strict=False)
    return typos and len(call.args) >= len(words) and all(_resembles(word, arg, folders) for word, arg in pairs)


def _has_option(option: str, args: list[str]) -> bool:
    """Return whether the option is there, perhaps with its letters grouped differently, as `-rf` is in `-f -r`."""
    letters = "".join(arg for arg in args if re.fullmatch(_LETTERS, arg))
    return option in args or bool(re.fullmatch(_LETTERS, option) and set(option) <= set(letters))


def _resembles(wanted: str | Regex, arg: str, folders: Folders) -> bool:
    if _is_same(wanted, arg, folders) or isinstance(wanted, Regex):
        return _is_same(wanted, arg, folders)
    if looks_like_pattern(wanted) and pattern_of(re.compile(wanted)).search(arg):
        return True
    # YAML reads 0644 and 1.0 as the numbers 644 and 1.
    if wanted.isdigit() and re.fullmatch(rf"0*{wanted}(\.0+)?", arg):
        return True
    # Files often differ by one letter, so only a subcommand or an option can be a typo.
    return arg.endswith(f"/{wanted}") or (not set(arg) & set("./") and is_typo(wanted, arg))
