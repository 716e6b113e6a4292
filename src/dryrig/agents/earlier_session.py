"""`EarlierSession`: the validated `resume` argument of `run_agent`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from dryrig.core.errors import InvalidInput
from dryrig.core.events import AnyEvent, HookFiring
from dryrig.core.trace import Trace
from dryrig.core.turns import needed_later, went_wrong
from dryrig.files.validation import inside, reject_unknown_keys
from dryrig.llm.script import Step, parse_prompts, parse_script, parse_subagents

_FORM = 'resume is the earlier session to run, as in resume={"prompt": "hi", "script": ["hello"]}'


@dataclass(frozen=True)
class EarlierSession:
    """What is said in the session that a run resumes. Each field has the name of the argument that it replaces."""

    prompt: tuple[str, ...]
    script: tuple[Step, ...]
    subagents: dict[str, tuple[Step, ...]]


def parse_resume(value: object) -> EarlierSession:
    """Validate the argument. An error's `path` starts with `resume`."""
    with inside("resume"):
        if isinstance(value, Trace):
            raise InvalidInput(f"a trace cannot be resumed, since its workspace and home are gone; {_FORM}")
        if isinstance(value, str | list | tuple):
            value = {"prompt": value}
        if not isinstance(value, Mapping):
            raise InvalidInput(f"{_FORM}; to start from a conversation that never ran, give `transcript`")
        reject_unknown_keys(value, ("prompt", "script", "subagents"), "key of resume")
        if "prompt" not in value:
            raise InvalidInput("resume needs the earlier session's `prompt`")
        prompts = parse_prompts(value["prompt"])
        return EarlierSession(prompts, parse_script(value.get("script")), parse_subagents(value.get("subagents")))


def carried_over(earlier: Trace) -> tuple[AnyEvent, ...]:
    """Return the `Trace.earlier` of the session that resumes this one."""
    firings = [firing for firing in earlier.of_type(HookFiring) if firing.effect.model_text or firing.effect.later_text]
    return (*(firing for firing in firings if not went_wrong(firing)), *needed_later(earlier.events))
