"""What a hook said to no effect, with the cause and the fix apart."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable
from typing import NamedTuple

from dryrig.core.events import HookEffect
from dryrig.sandbox.process import Finished

# The stand-in is the Greek question mark, which means nothing to JSON or to a shell.
_SEMICOLON = re.compile(r";|\\u003[bB]")
_STAND_IN, _ESCAPED_STAND_IN = "\u037e", r"\u037e"


class Loss(NamedTuple):
    code: str
    cause: str
    fix: str


def losses_of(effect: HookEffect, finished: Finished, interpret: Callable[[Finished], HookEffect]) -> tuple[Loss, ...]:
    """An adapter writes `cause; fix`, and the cause may quote the hook.

    So the adapter is also given the same output without semicolons. Those that its sentences then hold are its own.
    """
    masked = dataclasses.replace(finished, stdout=_masked(finished.stdout), stderr=_masked(finished.stderr))
    twin = interpret(masked) if effect.lost and masked != finished else effect
    if twin.lost_codes != effect.lost_codes:
        return tuple(Loss(code, sentence, "") for code, sentence in zip(effect.lost_codes, effect.lost, strict=True))
    losses = []
    for code, sentence in zip(twin.lost_codes, twin.lost, strict=True):
        cause, _, fix = sentence.partition("; ")
        losses.append(Loss(code, _unmasked(cause), _unmasked(fix)))
    return tuple(losses)


def _masked(text: str) -> str:
    return _SEMICOLON.sub(lambda found: _STAND_IN if found[0] == ";" else _ESCAPED_STAND_IN, text)


def _unmasked(text: str) -> str:
    return text.replace(_STAND_IN, ";").replace(_ESCAPED_STAND_IN, ";")
