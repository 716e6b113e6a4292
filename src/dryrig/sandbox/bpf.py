"""Classic BPF, the language of both seccomp and socket filters."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import NamedTuple

LOAD_WORD, LOAD_BYTE, LOAD_BYTE_AFTER_X = 0x20, 0x30, 0x50
SET_X, SET_X_TO_HEADER_LENGTH, SHIFT_RIGHT = 0x01, 0xB1, 0x74
IF_EQUAL, IF_AT_LEAST, IF_ANY_BIT = 0x15, 0x35, 0x45
RETURN = 0x06


class Step(NamedTuple):
    """`then` and `otherwise` name the label to jump to; without one, the next step follows."""

    code: int
    value: int
    then: str = ""
    otherwise: str = ""


def assemble(program: Sequence[Step | str]) -> bytes:
    """A text in `program` labels the step after it."""
    steps: list[Step] = []
    labels = {}
    for item in program:
        if isinstance(item, str):
            labels[item] = len(steps)
        else:
            steps.append(item)
    packed = b""
    for following, step in enumerate(steps, start=1):
        jumps = (labels[label] - following if label else 0 for label in (step.then, step.otherwise))
        packed += struct.pack("HBBI", step.code, *jumps, step.value)
    return packed
