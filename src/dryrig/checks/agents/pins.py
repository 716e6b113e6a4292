"""The check on a pinned behaviour, and the scoring of a hook case that has a table of inputs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY
from typing import Any, ClassVar, Literal, NamedTuple

from msgspec.structs import replace

from dryrig.checks.agents.snapshots import NOT_FIRED, snapshot_of
from dryrig.checks.evidence.causes import hook_problems, listed, skipped_hooks
from dryrig.checks.framework.base import Assessment, Check
from dryrig.core.errors import InvalidInput, MissingEvidence
from dryrig.core.events import SentEvent
from dryrig.core.outcomes import CheckResult, worst
from dryrig.core.templates import difference, map_texts, matches
from dryrig.core.text import count, shorten
from dryrig.core.trace import Trace

UPDATE_COMMAND = "dryrig run --update-pins"
INPUT = "{input}"
_MAX_LINES, _MAX_LINE_LENGTH, _MAX_INPUTS, _MAX_FAILURES = 30, 400, 5, 3
_Open = Literal["{any}"]


class Pinned(Check, key="pinned"):
    """Passes when the run did exactly this, and nothing else.

    An argument that is left out means that there was none. In a text, `{time}`, `{number}`, `{word}`, `{line}` and
    `{any}` stand for a part that varies, and `{input}` for the command, path or prompt of a table's row. A run's own
    paths and ids are `{cwd}`, `{home}`, `{plugin}`, `{temp}`, `{transcript}`, `{session_id}` and `{id}`. A crash
    always fails.

    Args:
        decision: `block`, `ask`, `approve`, `continue`, or `not-fired` if no hook started.
        ends_turn: Whether a hook ended the turn.
        exit_code: A hook's exit status, unless that is 0 or 2.
        to_both: The text that both the model and the user get.
        to_model: The text that the model gets, if the user does not get the same.
        to_user: The text that the user gets, if the model does not get the same.
        to_model_later: The text that the model gets in a later turn.
        rewrites: The input that takes the place of the call's own.
        ignored: The codes of any output that the CLI does not read.
        log: What was printed and reaches nobody. It is compared only if it is given.
        files: The content of each file that was written, and null for one that was deleted.
        programs: The calls of fake programs, in alphabetical order.
        hosts: The hosts that a sandboxed run tried to reach.
        declared: For an agent case with `describe`, what the plugin declares, and whether the model got it.
        calls: For a table of permissions with `calls`, the decision for each.
    """

    decision: Literal["block", "ask", "approve", "continue", "not-fired"] | None = None
    _: KW_ONLY
    ends_turn: bool = False
    exit_code: int | None = None
    to_both: str | None = None
    to_model: str | None = None
    to_user: str | None = None
    to_model_later: str | None = None
    rewrites: dict[str, Any] | None = None
    ignored: tuple[str, ...] | None = None
    log: str | None = None
    files: dict[str, str | None] | _Open | None = None
    programs: tuple[str, ...] | _Open | None = None
    hosts: tuple[str, ...] | _Open | None = None
    declared: dict[str, Any] | None = None
    calls: dict[str, str] | None = None

    def validate(self) -> None:
        if not (self.decision or self.declared or self.calls):
            raise InvalidInput("pinned needs `decision`, `declared` or `calls`")

    def expectation(self) -> str:
        return "the pinned behaviour"

    def examine(self, trace: Trace) -> Assessment:
        pinned, observed = self.arguments, snapshot_of(trace)
        if trace.target == "hook":
            trace.require("files")
            if self.hosts:
                trace.require("egress")
            if trace.not_loaded and observed["decision"] == NOT_FIRED:
                raise MissingEvidence(f"no hook fired, but not all have loaded: {listed(trace.not_loaded)}")
        if not (lines := unmet(pinned, observed, input_of(trace))):
            return Assessment(True, "it is as pinned")
        shown = [line if len(line) <= _MAX_LINE_LENGTH else f"{line[:2]}{shorten(line[2:], 400)}" for line in lines]
        if len(shown) > _MAX_LINES:
            shown[_MAX_LINES:] = [f"and {count(len(shown) - _MAX_LINES, 'more line')}"]
        problems = skipped_hooks(trace) if observed.get("decision") == NOT_FIRED else []
        if trace.target == "hook" and observed.get("ignored") != list(self.ignored or ()):
            problems += hook_problems(trace.hooks)
        advice = "" if "crash" in observed else f"if the change is intended, `{UPDATE_COMMAND}` pins it"
        cause = "; ".join(filter(None, [listed(problems, 2), advice]))
        return Assessment(False, "\n".join(["(- pinned, + now)", *shown]), cause)


def unmet(pinned: dict[str, Any], observed: dict[str, Any], text: str = "") -> list[str]:
    """Return the difference between a pin and a snapshot, which is empty if they match. `text` fills `{input}`."""
    pinned = with_input_filled(pinned, text)
    observed = {key: value for key, value in observed.items() if key != "log" or key in pinned}
    return [] if matches(pinned, observed) else difference(pinned, observed) or ["a placeholder does not match"]


def with_input_filled(pinned: dict[str, Any], text: str) -> dict[str, Any]:
    return dict(map_texts(lambda value: value.replace(INPUT, text.strip()), pinned)) if text else pinned


def input_of(trace: Trace) -> str:
    """Return the command, path or prompt of the table's row that a trace is about, or ""."""
    return trace.row.text if isinstance(trace, _RowTrace) else ""


class _RowTrace(Trace, frozen=True, kw_only=True):
    row: SentEvent


class Row(NamedTuple):
    label: str
    trace: Trace


def rows_of(trace: Trace) -> Iterator[Row]:
    """Yield the trace of each input of a table. A trace of one input is its only row."""
    starts = [index for index, event in enumerate(trace.events) if isinstance(event, SentEvent) and event.row]
    if not starts:
        yield Row("", trace)
    fields = {name: getattr(trace, name) for name in Trace.__struct_fields__}
    for start, end in zip(starts, [*starts[1:], len(trace.events)], strict=False):
        sent = trace.events[start]
        assert isinstance(sent, SentEvent)
        own: dict[str, Any] = {
            "events": trace.events[start + 1 : end],
            "snapshot": sent.snapshot,
            "cwd": sent.cwd,
            "row": sent,
        }
        yield Row(sent.row, _RowTrace(**fields | own))


class EachInput(Check):
    """A check of a case with a table of inputs. It must hold for each of them."""

    key: ClassVar[str] = "each_input"

    checks: Any

    def expectation(self) -> str:
        return f"{self.checks[0].expectation()}, for each input"

    def evaluate(self, trace: Trace, beside: Sequence[Check] = ()) -> CheckResult:
        others = [other.checks[0] if isinstance(other, EachInput) else other for other in beside]
        check: Check = self.checks[0]
        results = [(row.label, check.evaluate(row.trace, others)) for row in rows_of(trace)]
        failures: dict[str, list[str]] = {}
        for label, result in results:
            if result.outcome != "pass":
                failures.setdefault(result.observed, []).append(label)
        if not failures:
            return replace(results[0][1], untried=all(result.untried for _, result in results))
        first = next(result for _, result in results if result.outcome != "pass")
        lines = [f"{sum(map(len, failures.values()))} of {count(len(results), 'input')} did not pass"]
        for observed, labels in list(failures.items())[:_MAX_FAILURES]:
            lines += [f"on {listed((f'`{shorten(label, 100)}`' for label in labels), _MAX_INPUTS, ', ')}:", observed]
        outcome = worst(result.outcome for _, result in results)
        return replace(first, outcome=outcome, expected=self.expectation(), observed="\n".join(lines))
