"""The `trigger:`, `selection:` and `ab:` sections. Beside their own keys they take the arguments of run_agent."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec

from dryrig.agents.registry import DEFAULT_CLI
from dryrig.agents.skill_use import skill_use
from dryrig.cases.experiment import Cell, Experiment, Gates, Setup
from dryrig.cases.target_sections import AGENT_ARGUMENTS, SCRIPT_ARGUMENTS, spec_from
from dryrig.checks.base import Check, Name, parse_check, parse_checks
from dryrig.checks.composed import Custom
from dryrig.checks.trials import OverTrials
from dryrig.core.errors import InvalidInput, unknown
from dryrig.core.text import quote
from dryrig.files.validation import convert, inside, reject_unknown_keys

MAX_PROMPTS, MAX_ARMS = 1000, 20
SETUP_ARGUMENTS = tuple(name for name in AGENT_ARGUMENTS if name not in ("prompt", "live", *SCRIPT_ARGUMENTS))

Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Prompts = Annotated[tuple[Name, ...], msgspec.Meta(max_length=MAX_PROMPTS)]
SomePrompts = Annotated[tuple[Name, ...], msgspec.Meta(min_length=1, max_length=MAX_PROMPTS)]
# An arm adds to these, where it replaces any other argument.
_MERGED = ("settings", "files", "env", "mcp_servers")


class _Measuring(msgspec.Struct, kw_only=True):
    confidence: Annotated[float, msgspec.Meta(ge=0.5, le=0.9999)] | None = None


class _Choosing(_Measuring, kw_only=True):
    irrelevant_prompts: Prompts = ()
    min_recall: Share | None = None
    max_false_positive: Share | None = None
    per_prompt: bool = False
    stop_at_selection: bool = False


class WrittenTrigger(_Choosing, kw_only=True):
    skill: Name | None = None
    prompts: Prompts = ()
    fired: Any = None
    min_precision: Share | None = None


class WrittenSelection(_Choosing, kw_only=True):
    prompts: Annotated[dict[Name, SomePrompts], msgspec.Meta(min_length=1, max_length=MAX_PROMPTS)]
    max_collision: Share | None = None


class WrittenAb(_Measuring, kw_only=True):
    prompts: SomePrompts
    arms: Annotated[dict[Name, dict[str, Any] | None], msgspec.Meta(min_length=2, max_length=MAX_ARMS)]
    min_rate: Share | None = None
    min_lift: Annotated[float, msgspec.Meta(ge=-1, le=1)] | None = None
    better: Name | None = None


def _trigger(written: WrittenTrigger, shared: dict[str, Any], folder: Path, checks: Sequence[Check]) -> Experiment:
    with inside("fired"):
        fired = _fired(written.fired)
    if not written.skill and not fired:
        raise InvalidInput("a trigger case needs `skill`, or a `fired` check of its own")
    if not written.prompts and not written.irrelevant_prompts:
        raise InvalidInput("a trigger case needs `prompts`")
    _needs(written, "min_recall", "prompts")
    _needs(written, "min_precision", "prompts", "irrelevant_prompts")
    _needs_a_gate(written, "min_recall", "max_false_positive", "min_precision", instead=checks)
    skill = (written.skill or "").lstrip("/")
    cells = [Cell(prompt, skill=skill) for prompt in written.prompts]
    return _choosing(written, cells, (skill,) if skill else (), _setup(shared, folder), checks, fired)


def _selection(written: WrittenSelection, shared: dict[str, Any], folder: Path, checks: Sequence[Check]) -> Experiment:
    cells = [Cell(prompt, skill=skill) for skill, prompts in written.prompts.items() for prompt in prompts]
    return _choosing(written, cells, tuple(written.prompts), _setup(shared, folder), checks)


def _choosing(
    written: _Choosing,
    cells: list[Cell],
    skills: tuple[str, ...],
    setup: Setup,
    checks: Sequence[Check],
    fired: tuple[Check, ...] = (),
) -> Experiment:
    _needs(written, "max_false_positive", "irrelevant_prompts")
    cells += [Cell(prompt, relevant=False) for prompt in written.irrelevant_prompts]
    _refuse_repeats([cell.prompt for cell in cells])
    if written.stop_at_selection and (fired or checks):
        cause = "stop_at_selection ends a run before its checks have seen all of it; drop one or the other"
        raise InvalidInput(cause, path=("stop_at_selection",))
    return Experiment(
        setups={"": setup},
        cells=tuple(cells),
        skills=skills,
        fired=fired,
        stop_at_selection=written.stop_at_selection,
        gates=_gates(written),
    )


def _ab(written: WrittenAb, shared: dict[str, Any], folder: Path, checks: Sequence[Check]) -> Experiment:
    if all(isinstance(check, OverTrials) for check in checks):
        raise InvalidInput("an A/B case needs `checks` beside `ab`: each is measured as a rate")
    _needs_a_gate(written, "min_rate", "min_lift", "better")
    _refuse_repeats(written.prompts)
    baseline, *others = written.arms
    if written.better is not None and written.better not in others:
        cause = f"{baseline} is the first arm, which the others are compared with"
        cause = cause if written.better == baseline else unknown("arm", written.better, others)
        raise InvalidInput(f"better: {cause}", path=("better",))
    setups = {}
    for name, given in written.arms.items():
        own = given or {}
        try:
            reject_unknown_keys(own, SETUP_ARGUMENTS)
            both = [key for key in _MERGED if isinstance(own.get(key), dict) and isinstance(shared.get(key), dict)]
            merged = {**shared, **own, **{key: shared[key] | own[key] for key in both}}
            setups[name] = _setup(merged, folder, own_model=bool(own.get("model")))
        except InvalidInput as error:
            error.path = ("arms", name, *error.path) if not error.path or error.path[0] in own else error.path
            raise
    cells = tuple(Cell(prompt, arm) for prompt in written.prompts for arm in setups)
    return Experiment(setups=setups, cells=cells, gates=_gates(written))


SECTIONS: dict[str, tuple[Any, Callable[..., Experiment]]] = {
    "trigger": (WrittenTrigger, _trigger),
    "selection": (WrittenSelection, _selection),
    "ab": (WrittenAb, _ab),
}


def read_experiment(kind: str, section: dict[str, Any], folder: Path, checks: Sequence[Check]) -> Experiment:
    shape, build = SECTIONS[kind]
    own_keys = shape.__struct_fields__
    for key in section.keys() & set(SCRIPT_ARGUMENTS):
        raise InvalidInput(f"{key} is for a scripted model, and this case asks a real one", path=(key,))
    reject_unknown_keys(section, (*own_keys, *SETUP_ARGUMENTS))
    written = convert({key: value for key, value in section.items() if key in own_keys}, shape)
    return build(written, {key: value for key, value in section.items() if key not in own_keys}, folder, checks)


def _setup(arguments: dict[str, Any], folder: Path, *, own_model: bool = False) -> Setup:
    written = {key: value for key, value in arguments.items() if value is not None}
    allowed = written.get("allowed_tools", [])
    # Nobody is there to permit a skill, and a refused choice would measure nothing.
    needed = skill_use(written.get("cli", DEFAULT_CLI)).allowed_tools
    if needed and isinstance(allowed, list | tuple):
        written["allowed_tools"] = [*allowed, *(tool for tool in needed if tool not in allowed)]
    return Setup(spec_from({**written, "prompt": "-"}, folder), written, own_model)


def _fired(written: Any) -> tuple[Check, ...]:
    if written is None:
        return ()
    if callable(written) and not isinstance(written, Check):
        return (Custom(written),)
    checks = parse_checks(written) if isinstance(written, list | tuple) else (parse_check(written),)
    if not checks or any(isinstance(check, OverTrials) for check in checks):
        raise InvalidInput("fired is one check of a single run, or a list of them that must all hold")
    return checks


def _gates(written: _Measuring) -> Gates:
    given = msgspec.structs.asdict(written)
    return Gates(**{name: value for name, value in given.items() if name in Gates.__dataclass_fields__})


def _needs(written: _Measuring, gate: str, *keys: str) -> None:
    for key in keys:
        if getattr(written, gate) is not None and not getattr(written, key):
            raise InvalidInput(f"{gate} cannot be measured without `{key}`", path=(gate,))


def _needs_a_gate(written: _Measuring, *gates: str, instead: Sequence[Check] = ()) -> None:
    if not instead and all(getattr(written, gate) is None for gate in gates):
        raise InvalidInput(
            f"this case has no threshold, so it could never fail; give {', '.join(gates[:-1])} or {gates[-1]} "
            f"(`{gates[0]}: 0` only measures)"
        )


def _refuse_repeats(prompts: Sequence[str]) -> None:
    for prompt, times in Counter(prompt.strip() for prompt in prompts).items():
        if not prompt:
            raise InvalidInput("a prompt is blank", path=("prompts",))
        if times > 1:
            cause = f"the prompt {quote(prompt, 80)} is given twice; for repeats, use `trials`"
            raise InvalidInput(cause, path=("prompts",))
