"""An assembler for classic BPF, the language of seccomp filters and socket filters."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

LOAD_WORD, LOAD_BYTE, LOAD_BYTE_AFTER_X = 0x20, 0x30, 0x50
SET_X, SET_X_TO_HEADER_LENGTH, SHIFT_RIGHT = 0x01, 0xB1, 0x74
IF_EQUAL, IF_AT_LEAST, IF_ANY_BIT = 0x15, 0x35, 0x45
RETURN = 0x06


class Instruction(NamedTuple):
    """One instruction. `then` and `otherwise` are jump labels; an empty one falls through."""

    code: int
    value: int
    then: str = ""
    otherwise: str = ""


def assemble(program: Sequence[Instruction | str]) -> bytes:
    """Return the program as bytes. A string in `program` labels the instruction that follows it."""
    instructions: list[Instruction] = []
    labels = {}
    for item in program:
        if isinstance(item, str):
            labels[item] = len(instructions)
        else:
            instructions.append(item)
    packed = b""
    for next_index, instruction in enumerate(instructions, start=1):
        jumps = (labels[label] - next_index if label else 0 for label in (instruction.then, instruction.otherwise))
        packed += struct.pack("HBBI", instruction.code, *jumps, instruction.value)
    return packed
