"""The `trigger:`, `selection:` and `ab:` sections. Besides their own keys, they take the arguments of `run_agent`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec

from dryrig.agents.registry import DEFAULT_CLI, skill_use
from dryrig.cases.experiment import ArmSpec, Cell, Experiment, Thresholds
from dryrig.cases.target_sections import AGENT_ARGUMENTS, SCRIPT_ARGUMENTS, parse_agent_spec
from dryrig.checks.framework.base import Check, Name, parse_check, parse_checks
from dryrig.checks.general.composed import Custom
from dryrig.checks.general.trials import TrialsCheck
from dryrig.core.errors import InvalidInput
from dryrig.core.text import quote
from dryrig.core.typos import unknown
from dryrig.files.validation import convert, inside, reject_unknown_keys

MAX_PROMPTS = 1000
MAX_ARMS = 20
ARM_ARGUMENTS = tuple(name for name in AGENT_ARGUMENTS if name not in ("prompt", "live", "describe", *SCRIPT_ARGUMENTS))

Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Prompts = Annotated[tuple[Name, ...], msgspec.Meta(max_length=MAX_PROMPTS)]
SomePrompts = Annotated[tuple[Name, ...], msgspec.Meta(min_length=1, max_length=MAX_PROMPTS)]
# An arm adds to these arguments, and replaces any other.
_MERGED_ARGUMENTS = ("settings", "files", "home", "env", "mcp_servers", "fake_programs", "fake_mcp")


class _Section(msgspec.Struct, kw_only=True):
    confidence: Annotated[float, msgspec.Meta(ge=0.5, le=0.9999)] | None = None


class _ChoiceSection(_Section, kw_only=True):
    irrelevant_prompts: Prompts = ()
    min_recall: Share | None = None
    max_false_positive: Share | None = None
    per_prompt: bool = False
    stop_at_selection: bool = False


class _TriggerSection(_ChoiceSection, kw_only=True):
    skill: Name | None = None
    prompts: Prompts = ()
    fired: Any = None
    min_precision: Share | None = None


class _SelectionSection(_ChoiceSection, kw_only=True):
    prompts: Annotated[dict[Name, SomePrompts], msgspec.Meta(min_length=1, max_length=MAX_PROMPTS)]
    max_collision: Share | None = None


class _AbSection(_Section, kw_only=True):
    prompts: SomePrompts
    arms: Annotated[dict[Name, dict[str, Any] | None], msgspec.Meta(min_length=2, max_length=MAX_ARMS)]
    min_rate: Share | None = None
    min_lift: Annotated[float, msgspec.Meta(ge=-1, le=1)] | None = None
    better: Name | None = None


def _validate_trigger(section: _TriggerSection, checks: Sequence[Check]) -> tuple[Check, ...]:
    """Validate the keys that only `trigger` has, and return its `fired` checks."""
    with inside("fired"):
        fired = _parse_fired(section.fired)
    if not section.skill and not fired:
        raise InvalidInput("a trigger case needs `skill`, or a `fired` check of its own")
    if not section.prompts and not section.irrelevant_prompts:
        raise InvalidInput("a trigger case needs `prompts`")
    _require_keys(section, "min_recall", "prompts")
    _require_keys(section, "min_precision", "prompts", "irrelevant_prompts")
    if not checks:
        _require_a_threshold(section, "min_recall", "max_false_positive", "min_precision")
    return fired


def _parse_choice(section: Any, shared: dict[str, Any], folder: Path, checks: Sequence[Check]) -> Experiment:
    """Return the experiment of a trigger or selection case."""
    prompts_by_skill = section.prompts
    fired: tuple[Check, ...] = ()
    if isinstance(section, _TriggerSection):
        fired = _validate_trigger(section, checks)
        prompts_by_skill = {(section.skill or "").lstrip("/"): section.prompts}
    _require_keys(section, "max_false_positive", "irrelevant_prompts")
    cells = [Cell(prompt, skill=skill) for skill, prompts in prompts_by_skill.items() for prompt in prompts]
    cells += [Cell(prompt, relevant=False) for prompt in section.irrelevant_prompts]
    _reject_repeats([cell.prompt for cell in cells])
    if section.stop_at_selection and (fired or checks):
        message = "stop_at_selection ends a run before its checks have seen all of it; drop one or the other"
        raise InvalidInput(message, path=("stop_at_selection",))
    return Experiment(
        arms={"": _parse_arm(shared, folder)},
        cells=tuple(cells),
        skills=tuple(skill for skill in prompts_by_skill if skill),
        fired=fired,
        stop_at_selection=section.stop_at_selection,
        thresholds=msgspec.convert(section, Thresholds, from_attributes=True),
    )


def _parse_ab(section: _AbSection, shared: dict[str, Any], folder: Path, checks: Sequence[Check]) -> Experiment:
    if all(isinstance(check, TrialsCheck) for check in checks):
        raise InvalidInput("an A/B case needs `checks` beside `ab`: each is measured as a rate")
    _require_a_threshold(section, "min_rate", "min_lift", "better")
    _reject_repeats(section.prompts)
    baseline, *others = section.arms
    if section.better == baseline:
        raise InvalidInput(f"better: {baseline} is the first arm, which the others are compared with", path=("better",))
    if section.better is not None and section.better not in others:
        raise InvalidInput(f"better: {unknown('arm', section.better, others)}", path=("better",))
    arms = {}
    for name, overrides in section.arms.items():
        own = overrides or {}
        try:
            reject_unknown_keys(own, ARM_ARGUMENTS)
            arguments = shared | own
            for key in _MERGED_ARGUMENTS:
                if isinstance(own.get(key), dict) and isinstance(shared.get(key), dict):
                    arguments[key] = shared[key] | own[key]
            arms[name] = _parse_arm(arguments, folder, has_own_model=bool(own.get("model")))
        except InvalidInput as error:
            if not error.path or error.path[0] in own:
                error.path = ("arms", name, *error.path)
            raise
    cells = tuple(Cell(prompt, arm) for prompt in section.prompts for arm in arms)
    return Experiment(arms=arms, cells=cells, thresholds=msgspec.convert(section, Thresholds, from_attributes=True))


SECTIONS: dict[str, Any] = {"trigger": _TriggerSection, "selection": _SelectionSection, "ab": _AbSection}


def parse_experiment(kind: str, data: dict[str, Any], folder: Path, checks: Sequence[Check]) -> Experiment:
    """Validate a `trigger:`, `selection:` or `ab:` section, and return its experiment."""
    own_keys = SECTIONS[kind].__struct_fields__
    for key in SCRIPT_ARGUMENTS:
        if key in data:
            raise InvalidInput(f"{key} is for a scripted model, and this case asks a real one", path=(key,))
    reject_unknown_keys(data, (*own_keys, *ARM_ARGUMENTS))
    section = convert({key: value for key, value in data.items() if key in own_keys}, SECTIONS[kind])
    parse = _parse_ab if kind == "ab" else _parse_choice
    return parse(section, {key: value for key, value in data.items() if key not in own_keys}, folder, checks)


def _parse_arm(data: dict[str, Any], folder: Path, *, has_own_model: bool = False) -> ArmSpec:
    arguments = {key: value for key, value in data.items() if value is not None}
    allowed = arguments.get("allowed_tools", [])
    # No user is there to permit a skill, and a blocked choice would measure nothing.
    needed = skill_use(arguments.get("cli", DEFAULT_CLI)).allowed_tools
    if needed and isinstance(allowed, list | tuple):
        arguments["allowed_tools"] = [*allowed, *(tool for tool in needed if tool not in allowed)]
    return ArmSpec(parse_agent_spec({**arguments, "prompt": "-"}, folder), arguments, has_own_model)


def _parse_fired(data: Any) -> tuple[Check, ...]:
    if data is None:
        return ()
    if callable(data) and not isinstance(data, Check):
        return (Custom(data),)
    checks = parse_checks(data) if isinstance(data, list | tuple) else (parse_check(data),)
    if not checks or any(isinstance(check, TrialsCheck) for check in checks):
        raise InvalidInput("fired is one check of a single run, or a list of them that must all hold")
    return checks


def _require_keys(section: _Section, threshold: str, *keys: str) -> None:
    for key in keys:
        if getattr(section, threshold) is not None and not getattr(section, key):
            raise InvalidInput(f"{threshold} cannot be measured without `{key}`", path=(threshold,))


def _require_a_threshold(section: _Section, *names: str) -> None:
    if all(getattr(section, name) is None for name in names):
        raise InvalidInput(
            f"this case has no threshold, so it could never fail; give {', '.join(names[:-1])} or {names[-1]} "
            f"(`{names[0]}: 0` only measures)"
        )


def _reject_repeats(prompts: Sequence[str]) -> None:
    for prompt, times in Counter(prompt.strip() for prompt in prompts).items():
        if not prompt:
            raise InvalidInput("a prompt is blank", path=("prompts",))
        if times > 1:
            message = f"the prompt {quote(prompt, 80)} is given twice; for repeats, use `trials`"
            raise InvalidInput(message, path=("prompts",))
