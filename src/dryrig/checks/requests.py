"""Checks on what the model was sent."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY

from dryrig.checks.absence import Absence
from dryrig.checks.base import Check, Count, Finding, Name, Text, pattern_of, show
from dryrig.checks.bounds import Bounds
from dryrig.checks.causes import hook_troubles, likely_cause, listed, names, the_hook
from dryrig.checks.tools import skill_name
from dryrig.core.errors import InvalidInput, MissingEvidence, nearest
from dryrig.core.escapes import however_escaped
from dryrig.core.events import HookFiring, ModelRequest, Part, Prompt, RequestKind
from dryrig.core.regex_search import Limited
from dryrig.core.text import count, excerpt, quote
from dryrig.core.trace import Trace

# What a prompt hook or the CLI itself asks a model is not shown to the agent.
_CONVERSATION = ("main", "subagent", "compaction")


class _OnRequests(Check):
    """`first` looks at the first request alone. `kind` looks at requests of one kind, such as "hook"."""

    text: Text
    _: KW_ONLY
    first: bool = False
    kind: RequestKind | None = None

    def validate(self) -> None:
        if pattern_of(self.text).search(""):
            raise InvalidInput(f"{self.key}: {show(self.text)} matches any text, even none", path=("text",))

    def which(self) -> str:
        return f"{'the first' if self.first else 'a'} {self.kind or 'model'} request"

    def requests(self, trace: Trace) -> list[ModelRequest]:
        if trace.target == "hook" and not self.kind:
            texts = [firing.effect.model_text for firing in trace.hooks]
            return [ModelRequest(parts=tuple(Part("system", text) for text in texts if text))]
        if self.kind == "hook":
            trace.require_ability("feature:prompt-hooks")
        kinds = (self.kind,) if self.kind else _CONVERSATION
        chosen = [request for request in trace.model_requests if request.kind in kinds]
        return chosen[:1] if self.first else chosen

    def matches(self, requests: list[ModelRequest]) -> Iterator[tuple[Part, re.Match[str]]]:
        pattern = pattern_of(self.text)
        if isinstance(self.text, str) and re.search("[<>&]", self.text):
            pattern = Limited(re.compile(f"{pattern.pattern}|{however_escaped(self.text)}"))
        for part in dict.fromkeys(part for request in requests for part in request.parts):
            yield from ((part, found) for found in pattern.finditer(part.text))


class RequestContains(_OnRequests, key="request_contains"):
    """The text reached the model. Where the CLI only quotes it from a hook's command line, it does not count."""

    def expectation(self) -> str:
        return f"{show(self.text)} in {self.which()}"

    def examine(self, trace: Trace) -> Finding:
        requests = self.requests(trace)
        matches = list(self.matches(requests))
        echoes = self.echoes(trace)
        if landed := list(dict.fromkeys(part for part, found in matches if not _is_quoted(part, found, echoes))):
            prompts = [prompt.text.strip() for prompt in trace.of_type(Prompt)]
            is_ours = all(part.role == "assistant" or part.text.strip() in prompts for part in landed)
            note = "it stands only in the test's own prompt or script" if is_ours else ""
            return Finding(True, f"it is in {names(part.role for part in landed)} text", note=note)
        if matches:
            observed = "it appears only where the CLI quotes a hook's command line; the hook's output did not carry it"
        elif trace.target == "hook":
            said = requests[0].text if requests else ""
            observed = f"the model gets {quote(said)}" if said else "nothing from the hook reaches the model"
        else:
            observed = f"it is in none of {count(len(requests), 'request')}" if requests else "no such request was sent"
        return Finding(False, observed, self.cause(trace))

    def echoes(self, trace: Trace) -> list[str]:
        """A shell that cannot read a command line repeats it in its complaint."""
        crashed = (firing for firing in trace.of_type(HookFiring) if firing.effect.crash and firing.stderr)
        return [str(firing.stderr).strip() for firing in crashed if pattern_of(self.text).search(firing.command)]

    def cause(self, trace: Trace) -> str:
        pattern = pattern_of(self.text)
        firings = trace.hooks if "hooks" in trace.observed else []
        sources = [firing for firing in firings if pattern.search(f"{firing.stdout}\n{firing.stderr}")]
        if troubles := hook_troubles(sources):
            return listed(troubles)
        if trace.target != "hook":
            for number, request in enumerate(trace.model_requests, start=1):
                if any(not _is_quoted(*match, self.echoes(trace)) for match in self.matches([request])):
                    return f"it is in request {number}, of kind {request.kind}, which this check does not look at"
        blocks = [
            f"{the_hook(firing)} blocked the prompt"
            for firing in firings
            if firing.blocked and _on_prompt(firing.event)
        ]
        unsent = [f"{the_hook(firing)} printed it, but the CLI did not pass that on" for firing in sources]
        return listed(blocks or unsent) or likely_cause(trace)


class RequestLacks(_OnRequests, key="request_lacks"):
    """The text is nowhere in what the model was sent, not even quoted."""

    def expectation(self) -> str:
        return f"{show(self.text)} not to be in {self.which().replace('a ', 'any ', 1)}"

    def examine(self, trace: Trace) -> Finding:
        requests = self.requests(trace)
        for part, found in self.matches(requests):
            around = excerpt(found, 60)
            cause = "the CLI quotes a hook's command line in its message" if _is_quoted(part, found) else ""
            return Finding(False, f"it is in {part.role} text: {quote(around)}", cause)
        if not requests and not any(firing.blocked and _on_prompt(firing.event) for firing in trace.hooks):
            raise MissingEvidence("no such request was sent, so there was nothing to search")
        note = trace.limits.get("feature:tool-descriptions", "")
        # No call comes before the first request.
        absence = Absence("requests", attempts=() if self.first and not self.kind else None)
        return Finding(True, f"it is in none of {count(len(requests), 'request')}", note=note, absence=absence)


class SkillOffered(Check, key="skill_offered"):
    """The model was told of the skill, so that it could choose it. `description` is part of what it was told."""

    name: Name
    _: KW_ONLY
    description: Text | None = None

    def expectation(self) -> str:
        described = f", described as {show(self.description)}" if self.description else ""
        return f"the skill {self.name} to be offered to the model{described}"

    def examine(self, trace: Trace) -> Finding:
        requests = own_requests(trace)
        offered = {name: text for request in requests for name, text in request.skills.items()}
        listed_as = skill_name(self.name, trace)
        if listed_as not in offered:
            guess = next((name for name in offered if name.endswith(f":{self.name}")), None)
            guess = guess or nearest(self.name, offered)
            cause = f"did you mean {guess}?" if guess else "is it in skills/NAME/SKILL.md, with valid front matter?"
            return Finding(False, f"offered: {names(offered)}" if requests else "no request was sent", cause)
        told = offered[listed_as]
        met = self.description is None or bool(pattern_of(self.description).search(told))
        note = "" if told else "only its name is listed, with no description"
        return Finding(met, f"it is offered as {quote(told)}", note=note)


class Turns(Check, key="turns"):
    """How often the agent asked the model. Subagents' and side requests do not count."""

    exactly: Count | None = None
    _: KW_ONLY
    at_least: Count | None = None
    at_most: Count | None = None

    def validate(self) -> None:
        if self.bounds() == Bounds(None, None, None):
            raise InvalidInput("turns needs a number, at_least or at_most")

    def bounds(self) -> Bounds:
        return Bounds(self.exactly, self.at_least, self.at_most)

    def expectation(self) -> str:
        return self.bounds().words("model turn")

    def examine(self, trace: Trace) -> Finding:
        turns = len(own_requests(trace))
        blocks = (
            [f"{the_hook(firing)} blocked" for firing in trace.hooks if firing.blocked]
            if "hooks" in trace.observed
            else []
        )
        met = self.bounds().hold(turns)
        own = (firing for firing in trace.of_type(HookFiring) if firing.agent_id == trace.agent_id)
        if met and self.bounds().has_ceiling and any(firing.blocked and "Stop" in firing.event for firing in own):
            trace.require_ability("feature:end-of-stop-loop")
        absence = Absence("turns") if self.bounds().has_ceiling else None
        return Finding(met, count(turns, "model turn"), listed(blocks), absence=absence)


def own_requests(trace: Trace) -> list[ModelRequest]:
    own = ("subagent" if trace.agent_id else "main", trace.agent_id)
    return [request for request in trace.model_requests if (request.kind, request.agent_id) == own]


def _is_quoted(part: Part, found: re.Match[str], echoes: Sequence[str] = ()) -> bool:
    """A match that only starts in a quotation, and goes on into the hook's own words, counts as the hook's."""
    spans = [*part.quoted, *(one.span() for echo in echoes for one in re.finditer(re.escape(echo), part.text))]
    return any(start <= found.start() and found.end() <= end for start, end in spans)


def _on_prompt(event: str) -> bool:
    return event.startswith("UserPrompt")
