"""Changes to an event that should make no difference to what a hook decides: quotes, newlines and optional fields."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from dryrig.agents.hooks.tools import ToolKind
from dryrig.explore.events import EventFactory
from dryrig.explore.run import Run
from dryrig.explore.scenario import Scenario

_OPTIONAL: dict[str, Any] = {"description": "Look around", "timeout": 90_000, "run_in_background": False, "limit": 50}


class Variation(NamedTuple):
    """`scenario` differs from `control` only in what `name` says. Both are close to the original."""

    name: str
    scenario: Scenario
    control: Scenario


def variations(run: Run, events: EventFactory, *, long: bool = False) -> Iterator[Variation]:
    """Yield the variations of a run's scenario on which its hook fires. `long` adds one that no pipe holds at once."""
    for variation in _all_variations(run, events, long):
        if events.is_possible(variation.scenario.event) and events.is_possible(variation.control.event):
            yield variation


def _all_variations(run: Run, events: EventFactory, long: bool) -> Iterator[Variation]:
    scenario, text, tool = run.scenario, run.text, events.tool_of(run.event)
    target = events.target(run.event)
    if target == "none" or not text or (tool and "tool_input" not in run.event):
        return

    def with_text(new: str) -> Scenario:
        return scenario.put(events.text_address(run.event), new)

    if tool and tool.kind is ToolKind.SHELL:
        control = with_text(f"echo one && {text}")
        yield Variation("a quoted word before it", with_text(f'echo "one" && {text}'), control)
        yield Variation("a line before it", with_text(f"echo one &&\n {text}"), control)
        yield Variation("a quoted word after it", with_text(f'{text} && echo "two"'), with_text(f"{text} && echo two"))
    elif tool and tool.path_key and not text.startswith(("/", "~")):
        folder, _, name = text.rpartition("/")
        spaced, plain = (f"{folder}/{word}/{name}".lstrip("/") for word in ("my notes", "mynotes"))
        yield Variation("a space in its path", with_text(spaced), with_text(plain))
    elif not tool:
        yield Variation("a quoted word before it", with_text(f'See "one" {text}'), with_text(f"See one {text}"))
        yield Variation("a line before it", with_text(f"See one \n {text}"), with_text(f"See one {text}"))
    if long and tool and (content := run.event["tool_input"].get(tool.content_key)) and not run.is_ordinary:
        address = ("event", "tool_input", tool.content_key)
        padded, short = (scenario.put(address, content + "\nA further line." * count) for count in (15_000, 1))
        yield Variation("a long text after it", padded, short)
    if tool and (optional := {key: value for key, value in _OPTIONAL.items() if key in tool.optional_keys}):
        tool_input = {**run.event["tool_input"], **optional}
        yield Variation("optional fields", scenario.put(("event", "tool_input"), tool_input), scenario)
