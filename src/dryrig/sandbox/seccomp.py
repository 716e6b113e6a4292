"""The seccomp filter. It denies system calls that could escape the namespaces or reach into another process."""

import errno
import functools

from dryrig.sandbox.bpf import IF_AT_LEAST, IF_EQUAL, LOAD_WORD, RETURN, Instruction, assemble

# The kernel's id for each architecture's native calling convention. The tables below have one column for each.
MACHINES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
DENIED_CALLS = {
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "ptrace": (101, 117),
    "process_vm_readv": (310, 270),
    "process_vm_writev": (311, 271),
    "pidfd_getfd": (438, 438),
    # io_uring makes system calls that the filter cannot see.
    "io_uring_setup": (425, 425),
    "bpf": (321, 280),
    "perf_event_open": (298, 241),
    "userfaultfd": (323, 282),
}
_SOCKET, _PRLIMIT = (41, 198), (302, 261)
# Sockets of this family reach the hypervisor from any network namespace.
_AF_VSOCK = 40
_FIRST_X32_CALL = 0x40000000
_NUMBER, _CONVENTION, _FIRST_ARGUMENT = 0, 4, 16
_ALLOW, _FAIL_WITH = 0x7FFF0000, 0x00050000


@functools.cache
def program(machine: str) -> bytes:
    """Return the compiled filter for one of `MACHINES`."""
    column = list(MACHINES).index(machine)
    return assemble(
        [
            # Another calling convention has other call numbers, which would bypass the table.
            Instruction(LOAD_WORD, _CONVENTION),
            Instruction(IF_EQUAL, MACHINES[machine], otherwise="deny"),
            Instruction(LOAD_WORD, _NUMBER),
            Instruction(IF_AT_LEAST, _FIRST_X32_CALL, then="deny"),
            *(Instruction(IF_EQUAL, numbers[column], then="deny") for numbers in DENIED_CALLS.values()),
            # A command's init has the same user, so the command could lower its limits until it fails.
            Instruction(IF_EQUAL, _PRLIMIT[column], otherwise="socket"),
            Instruction(LOAD_WORD, _FIRST_ARGUMENT),
            Instruction(IF_EQUAL, 1, then="deny", otherwise="allow"),
            "socket",
            Instruction(IF_EQUAL, _SOCKET[column], otherwise="allow"),
            Instruction(LOAD_WORD, _FIRST_ARGUMENT),
            Instruction(IF_EQUAL, _AF_VSOCK, then="deny"),
            "allow",
            Instruction(RETURN, _ALLOW),
            "deny",
            Instruction(RETURN, _FAIL_WITH | errno.EPERM),
        ]
    )
