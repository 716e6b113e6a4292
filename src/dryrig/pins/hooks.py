"""The pinned cases of a plugin's hooks: one for each distinct answer, with a table of the inputs that get it."""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from dryrig.agents.hooks import matching
from dryrig.agents.hooks.events import EventKind
from dryrig.agents.plugin import Hook, Plugin
from dryrig.agents.registry import DEFAULT_CLI, profile_for
from dryrig.agents.world.programs import parse_fake_programs
from dryrig.checks.agents.snapshots import NOT_FIRED
from dryrig.core.errors import InvalidInput
from dryrig.core.templates import map_texts
from dryrig.core.text import count
from dryrig.explore.events import leaves_project
from dryrig.explore.observation import FileUsed, ProgramUsed
from dryrig.explore.programs import does_work, is_runtime
from dryrig.explore.run import Run
from dryrig.explore.runner import Runner
from dryrig.explore.scenario import BRANCH, SESSION_ID, HookEvent
from dryrig.explore.sources import Sources
from dryrig.pins.answers import Answer, AnswerRecorder, Mapper, Section
from dryrig.pins.authors import AuthoredText
from dryrig.pins.drafts import PINNED, CaseDraft, slug
from dryrig.pins.tables import tables

_OTHER_TOOLS = ("Bash", "Read", "Write", "Edit", "Grep", "WebFetch", "Agent", "mcp__sample__search")
_USUAL_EVENTS = {EventKind.SESSION_START, EventKind.PROMPT, EventKind.BEFORE_TOOL, EventKind.PERMISSION}
_USUAL_EVENTS |= {EventKind.AFTER_TOOL, EventKind.STOP}
_ONLY_NAMES = (("basename",), ("dirname",), ("echo",), ("printf",), ("jq",))
_CONVERSATION = [{"user": "hello"}, {"assistant": "Hello."}]


class ExploredHook(NamedTuple):
    """A hook, with the runs to pin. `is_risky` says that some hook of its event executes the command it is sent."""

    name: str
    runner: Runner
    runs: Sequence[Run]
    is_risky: bool = False
    is_private: Callable[[Any], bool] = lambda value: False


def recorder_for(plugin: Plugin, sandboxed: bool, mapper: Mapper = map) -> AnswerRecorder:
    overrides = {"plugin": plugin.root, "sandbox": "strict" if sandboxed else False}
    return AnswerRecorder(plugin.root, lambda section: section | overrides, mapper)


def hook_drafts(hook: ExploredHook, recorder: AnswerRecorder, *, with_misses: bool = True) -> list[CaseDraft]:
    """Return the cases for one hook, and a draft with a `failure` for what cannot be pinned."""
    runner = hook.runner
    read = {path for run in hook.runs for path in _files_read(run)}
    authored = AuthoredText(runner.sources, [runner.hook], read)
    shared = shared_arguments(runner, [run.event for run in hook.runs])
    private = () if runner.hook.plugin_root else sorted(read & authored.private_files)
    sections = [section_for(hook, run, shared, private) for run in hook.runs]
    sections = [one for one in sections if not hook.is_private(one) and (runner.sandboxed or "sandbox" not in one)]
    if with_misses and sections:
        others = [] if "only" in shared else runner.plugin.hooks
        misses = (event for event in _events_like(runner.plugin, runner.hook.event) if not _fires([runner.hook], event))
        sections += [shared | {"event": event} for event in misses if not _fires(others, event)]
    distinct = list({json.dumps(section, sort_keys=True): section for section in sections}.values())
    answers = recorder.pinned(recorder.observe(distinct), authored)
    answers = [
        one._replace(problem="its answer holds private text") if hook.is_private(one.pin) else one for one in answers
    ]
    return grouped(slug(re.sub(r"\(.*?\)(?= |$)", "", hook.name, count=1)), answers)


def grouped(subject: str, answers: Sequence[Answer]) -> list[CaseDraft]:
    """Return a case for each distinct pin, and a failure for the inputs that have none."""
    groups: dict[str, list[Section]] = defaultdict(list)
    for section, pin, _ in (answer for answer in answers if not answer.problem):
        # Without the sandbox, the case would really reach those hosts.
        section = {"sandbox": "strict", **section} if "hosts" in pin else section
        groups[json.dumps([pin, section.get("sandbox")])].append(section)
    drafts = [
        CaseDraft(subject=subject, arguments=table, checks=[{PINNED: json.loads(key)[0]}])
        for key, sections in groups.items()
        for table in tables(sections)
    ]
    if problems := [answer.problem for answer in answers if answer.problem]:
        inputs = f"{subject} on {len(problems)} of {count(len(answers), 'input')}"
        drafts.append(CaseDraft(subject=subject, description=inputs, failure=problems[0]))
    return drafts


def shared_arguments(runner: Runner, events: Sequence[HookEvent]) -> Section:
    """Return what all the cases of a hook have. They name the hook only if another would fire too."""
    plugin, hook = runner.plugin, runner.hook
    others = [other for other in plugin.hooks if other.command_text != hook.command_text]
    is_alone = not hook.owner and not any(_fires(others, event) for event in events)
    arguments: Section = {} if plugin.cli == DEFAULT_CLI else {"cli": plugin.cli}
    return arguments if is_alone else arguments | {"only": selector(hook, plugin.hooks)}


def selector(hook: Hook, hooks: Sequence[Hook]) -> str:
    """Return a short text that only this command has among those of its event. A script's name lasts longest."""
    command = hook.command_text
    others = [other.command_text for other in hooks if other.event == hook.event and other.command_text != command]
    words = re.findall(r"[\w.-]+", command)
    names = [word for word in reversed(words) if re.search(r"\w\.[a-z]{2,4}$", word)]
    choices = (*names, *(word for word in words if len(word) > 3 and not word.isupper()), command[-40:], command)
    return next((text for text in choices if not any(text in other for other in others)), command)


def section_for(
    hook: ExploredHook, run: Run, shared: Section, private_files: Sequence[str] = (), *, keeps_files: bool = False
) -> Section:
    """Return the section that repeats a run on any machine."""
    runner, scenario = hook.runner, run.scenario
    used = " ".join(_paths_used(run))
    # The file that a call is about is left out only if the hook was seen not to need it.
    uses_files = keeps_files or not run.observation.steps or run.programs or re.search(r"\b(?:git|find|ls)\b", used)
    files = {path: text for path, text in runner.files_of(scenario).items() if uses_files or path in used}
    # A clone lacks the files that git ignores, so the case has empty ones in their place.
    emptied = {path: "{}" if path.endswith(".json") else "" for path in private_files}
    world = {
        "git": {"branch": BRANCH, **scenario.git} if scenario.git else {"branch": BRANCH},
        "files": emptied | files | scenario.files,
        **{name: scenario.get(name) for name in ("home", "temp", "env")},
        "fake_programs": _stand_ins(run) | scenario.fake_programs,
        "transcript": list(scenario.transcript),
    }
    event = [*scenario.earlier, run.event] if scenario.earlier else run.event
    section = {"event": event} | {name: value for name, value in world.items() if value}
    text = json.dumps(section).replace(SESSION_ID, "{session_id}")
    section = map_texts(lambda value: re.sub(r"^/project(?=/|$)", "{cwd}", value), json.loads(text))
    if "only" in shared and scenario.earlier:
        names = {earlier["hook_event_name"] for earlier in scenario.earlier}
        before = [other for other in runner.plugin.hooks if other.event in names - {runner.hook.event}]
        shared = shared | {
            "only": [shared["only"], *(selector(one, runner.plugin.hooks) for one in before if one.kind == "command")]
        }
    return shared | ({"sandbox": "strict"} if _needs_sandbox(hook, run) else {}) | dict(section)


def _needs_sandbox(hook: ExploredHook, run: Run) -> bool:
    """A case of a trusted plugin runs without the sandbox, where it must neither do harm nor share /tmp."""
    may_change_file = run.tool and leaves_project(run.text) and not run.effect.stops and not _is_command(hook, run)
    temp = [step.path for step in run.observation.of(FileUsed) if step.path.startswith("/tmp/")]
    is_shared = run.scenario.temp or any(SESSION_ID not in path for path in temp)
    names_temp = any(re.search(r"""(?<!:-)(?<!\|\| ['"])/tmp\b""", script.text) for script in hook.runner.scripts)
    return bool((hook.is_risky and not run.is_ordinary) or may_change_file or (is_shared and names_temp))


def _is_command(hook: ExploredHook, run: Run) -> bool:
    return hook.runner.events.target(run.event) == "command"


def _paths_used(run: Run) -> Iterator[str]:
    yield from (step.path for step in run.observation.of(FileUsed))
    for step in run.observation.of(ProgramUsed):
        yield from () if step.argv[:1] in _ONLY_NAMES else step.argv


def _stand_ins(run: Run) -> dict[str, Any]:
    """Return a fake for each program that did the hook's work or was missing, whatever another machine has."""
    fakes: dict[str, Any] = {}
    for step in run.observation.of(ProgramUsed):
        name = step.argv[0] if step.argv else "git"
        is_work = name != "git" and "/" not in name and not is_runtime(name) and does_work(step.argv, run.root)
        if not step.found and step.is_lookup and "/" not in name:
            answer: dict[str, Any] = {"installed": False}
        elif is_work and not step.is_lookup and not run.hands_over_to(step):
            answer = {"stdout": step.stdout or ""} if step.found else {"installed": False}
            answer |= {"exit_code": step.exit_code} if step.found and step.exit_code else {}
        else:
            continue
        with contextlib.suppress(InvalidInput):
            parse_fake_programs({name: answer})
            fakes.setdefault(name, answer)
    return fakes


def _files_read(run: Run) -> Iterator[str]:
    for step in run.observation.of(FileUsed):
        if step.found and step.use == "read" and step.path.startswith(f"{run.root}/"):
            yield os.path.relpath(step.path, run.root)


def _fires(hooks: Sequence[Hook], event: HookEvent) -> bool:
    for hook in hooks:
        try:
            if not matching.why_skipped(profile_for(hook.cli or DEFAULT_CLI).load_hooks(), hook, event):
                return True
        except InvalidInput:
            return True
    return False


def _events_like(plugin: Plugin, name: str) -> list[HookEvent]:
    """Return an event for each of the usual things that a matcher of this event is compared with."""
    dialect = profile_for(plugin.cli).load_hooks()
    spec, tools = dialect.events[name], dialect.tools
    subjects = (
        [tool for tool in _OTHER_TOOLS if tool in tools.specs or "__" in tool] if spec.about_tool else spec.subjects
    )
    return [{"hook_event_name": name, spec.subject: subject} for subject in subjects if spec.subject] or [
        {"hook_event_name": name}
    ]


def absence_drafts(plugin: Plugin, drafts: Sequence[CaseDraft], recorder: AnswerRecorder) -> list[CaseDraft]:
    """Return the case that fails once a hook is added which no other case would run."""
    dialect = profile_for(plugin.cli).load_hooks()
    named = {draft.subject.partition("-")[0] for draft in drafts if "only" in draft.arguments}
    hooks = [hook for hook in plugin.hooks if hook.event.lower() in named]
    without = sorted({selector(hook, plugin.hooks) for hook in hooks})
    left = [hook for hook in plugin.hooks if not any(text in hook.command_text for text in without)]
    shared: Section = {} if plugin.cli == DEFAULT_CLI else {"cli": plugin.cli}
    shared |= {"without": without} if without else {}
    events = []
    for name, spec in dialect.events.items():
        # The other cases of an event with a hook already have its near misses.
        if all(hook.event != name for hook in left) and spec.kind in _USUAL_EVENTS:
            events += _events_like(plugin, name)[: 3 if spec.about_tool else 1]
    answers = recorder.observe([shared | {"event": event} for event in events])
    return grouped("other-hooks", [answer for answer in answers if answer.pin == {"decision": NOT_FIRED}])


def status_line_drafts(plugin: Plugin, recorder: AnswerRecorder) -> Iterator[CaseDraft]:
    for line in plugin.status_lines:
        section: Section = {} if plugin.cli == DEFAULT_CLI else {"cli": plugin.cli}
        section |= {"event": line.event, "git": {"branch": BRANCH}, "transcript": _CONVERSATION}
        yield from grouped(
            slug(line.event), recorder.pinned(recorder.observe([section]), AuthoredText(Sources(plugin.root), [line]))
        )
