"""The system calls that lead past the namespaces, or into another process, and that confined code is refused."""

from __future__ import annotations

import errno
import functools

from dryrig.sandbox.bpf import IF_AT_LEAST, IF_EQUAL, LOAD_WORD, RETURN, Step, assemble

# The kernel's name for each machine's own calling convention. The tables below have a column for each.
MACHINES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
REFUSED = {
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "ptrace": (101, 117),
    "process_vm_readv": (310, 270),
    "process_vm_writev": (311, 271),
    "pidfd_getfd": (438, 438),
    # A ring makes calls on a program's behalf, which no filter sees.
    "io_uring_setup": (425, 425),
    "bpf": (321, 280),
    "perf_event_open": (298, 241),
    "userfaultfd": (323, 282),
}
_SOCKET = (41, 198)
# Sockets of this family reach the hypervisor from any network namespace.
_AF_VSOCK = 40
_FIRST_X32_CALL = 0x40000000
_NUMBER, _CONVENTION, _FIRST_ARGUMENT = 0, 4, 16
_ALLOW, _FAIL_WITH = 0x7FFF0000, 0x00050000


@functools.cache
def program(machine: str) -> bytes:
    column = list(MACHINES).index(machine)
    return assemble(
        [
            # Another convention numbers its calls differently, and so would slip past the table.
            Step(LOAD_WORD, _CONVENTION),
            Step(IF_EQUAL, MACHINES[machine], otherwise="refuse"),
            Step(LOAD_WORD, _NUMBER),
            Step(IF_AT_LEAST, _FIRST_X32_CALL, then="refuse"),
            *(Step(IF_EQUAL, numbers[column], then="refuse") for numbers in REFUSED.values()),
            Step(IF_EQUAL, _SOCKET[column], otherwise="allow"),
            Step(LOAD_WORD, _FIRST_ARGUMENT),
            Step(IF_EQUAL, _AF_VSOCK, then="refuse"),
            "allow",
            Step(RETURN, _ALLOW),
            "refuse",
            Step(RETURN, _FAIL_WITH | errno.EPERM),
        ]
    )
