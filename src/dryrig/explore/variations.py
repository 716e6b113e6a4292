"""Changes to a scenario that need no instrument: quotes, newlines, optional fields, other forms, and mishaps."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from dryrig.agents.hooks.tools import ToolKind
from dryrig.explore.events import EventFactory
from dryrig.explore.observation import FileUsed, ProgramUsed, VariableRead
from dryrig.explore.programs import is_of_other_system, is_runtime
from dryrig.explore.run import Run
from dryrig.explore.scenario import FILE_FIELDS, Assumption, Scenario
from dryrig.explore.state import OF_OTHER_AGENT

_OPTIONAL: dict[str, Any] = {"description": "Look around", "timeout": 90_000, "run_in_background": False, "limit": 50}
# Guards are most often changed to see through one of these, or to stop falling for it.
COMMAND_FORMS = (
    'echo "{}"',
    'git commit -m "{}"',
    "cd src && {}",
    "sudo {}",
    "X=1 {}",
    "bash -c '{}'",
    "cat <<'EOF'\n{}\nEOF",
    "echo $({})",
    "{} # note",
    "ls; {}",
    "/usr/bin/{}",
    "{} | cat",
    "grep '{}' notes.txt",
    "  {}",
)
# What breaks a hook that builds JSON or a command by hand.
AWKWARD = 'a "quoted" back\\slash, it\'s $HOME, 100% é\tand\nmore'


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


def after_mishaps(run: Run) -> Iterator[Scenario]:
    """Yield the scenario with its state as it is after a mishap, which is what error handling is about."""
    scenario, paths = run.scenario, {step.path for step in run.observation.of(FileUsed) if step.use != "write"}
    for step in run.observation.of(ProgramUsed):
        # The explorer takes no program away and has no stand-in for an interpreter, but a hook may check for both.
        if step.is_lookup and "/" not in (name := step.argv[0]) and name not in scenario.fake_programs:
            changed = scenario.put(("fake_programs", name), {"installed": False} if step.found else {"stdout": ""})
            is_other_system = is_runtime(name) if step.found else is_of_other_system(name)
            yield changed.assuming(Assumption("system", name, "", step.at)) if is_other_system else changed
    for read in run.observation.of(VariableRead):
        if not read.found and OF_OTHER_AGENT.match(read.name):
            yield scenario.put(("env", read.name), "1").assuming(Assumption("system", read.name, "", read.at))
    if talk := scenario.transcript:
        # The event's last answer would be added to the end.
        event = {key: value for key, value in scenario.event.items() if key != "last_assistant_message"}
        calls = tuple(message for message in talk if "tool" in message)
        for transcript in ((*talk, *calls[:1]), (*talk, {"assistant": "Done.", "torn": True}), talk[:1]):
            yield scenario.replace(event=event, transcript=transcript)
    for field in FILE_FIELDS:
        for name, content in scenario.get(field).items():
            if f"{run.folders[field]}/{name}" in paths:
                broken: list[Any] = [f"{content}{AWKWARD}\n"] if isinstance(content, str) else ['{"id": ', []]
                yield from (scenario.put((field, name), text) for text in (*broken, ""))
