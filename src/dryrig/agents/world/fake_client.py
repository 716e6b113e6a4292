"""The process behind a fake program or MCP server. It passes each call to dryrig, over a socket in the fakes' folder.

It runs as `python -I -S fake_client.py program|mcp NAME ARGUMENTS...`, from a copy in that folder. It starts once for
each call, so it imports only the quickest modules of the standard library.
"""

import _socket
import marshal
import os
import select
import stat
import sys
import time

MAX_STDIN_BYTES = 16 * 2**20
# How long input may pause. Node gives a child a socket, and usually neither writes to it nor closes it.
_PIPE_PAUSE, _SOCKET_PAUSE = 2.0, 0.2
_MAX_STDIN_SECONDS = 10.0
_CHUNK = 2**20
_FOLDER = os.path.dirname(os.path.abspath(__file__))


def connect(kind: str) -> _socket.socket:
    connection = _socket.socket(_socket.AF_UNIX)
    path = f"{_FOLDER}/{kind}.sock"
    # The path of a socket is limited to about 100 bytes.
    if len(os.fsencode(path)) > 100:
        path = f"/proc/self/fd/{os.open(_FOLDER, os.O_RDONLY)}/{kind}.sock"
    connection.connect(path)
    return connection


def send(connection: _socket.socket, *fields: bytes) -> None:
    connection.sendall(b"".join(len(field).to_bytes(4) + field for field in fields))


def write(descriptor: int, data: bytes) -> None:
    remaining = memoryview(data)
    while remaining:
        select.select([], [descriptor], [])
        remaining = remaining[os.write(descriptor, remaining) :]


def capture_stdin() -> tuple[bytes, bool]:
    """Return standard input, and whether that is all of it.

    Input that the caller shares, such as a hook's event or the lines of a `while read` loop, is left for it to read.
    """
    status = os.fstat(0)
    if stat.S_ISREG(status.st_mode):
        data = os.pread(0, MAX_STDIN_BYTES + 1, os.lseek(0, 0, os.SEEK_CUR))
        return data[:MAX_STDIN_BYTES], len(data) <= MAX_STDIN_BYTES
    is_socket = stat.S_ISSOCK(status.st_mode)
    if not is_socket and not stat.S_ISFIFO(status.st_mode):
        return b"", True
    try:
        is_shared = os.path.samestat(status, os.stat(f"/proc/{os.getppid()}/fd/0"))
    except OSError:
        is_shared = not os.path.isdir("/proc/self")
    return _peek(is_socket) if is_shared else _read(_SOCKET_PAUSE if is_socket else _PIPE_PAUSE)


def _read(pause: float) -> tuple[bytes, bool]:
    data, deadline = bytearray(), time.monotonic() + _MAX_STDIN_SECONDS
    while len(data) <= MAX_STDIN_BYTES and time.monotonic() < deadline and select.select([0], [], [], pause)[0]:
        if not (chunk := os.read(0, _CHUNK)):
            return bytes(data), True
        data += chunk
    return bytes(data[:MAX_STDIN_BYTES]), False


def _peek(is_socket: bool) -> tuple[bytes, bool]:
    ended = select.POLLHUP | getattr(select, "POLLRDHUP", 0)
    poller = select.poll()
    poller.register(0, select.POLLIN | ended)
    events = sum(flags for _, flags in poller.poll(0))
    if not events & select.POLLIN:
        return b"", bool(events & ended)
    if is_socket:
        data = _socket.socket(fileno=os.dup(0)).recv(_CHUNK, _socket.MSG_PEEK | _socket.MSG_DONTWAIT)
    elif sys.platform == "linux":
        import ctypes

        copy, into = os.pipe()
        without_waiting = 2
        size = ctypes.CDLL(None).tee(0, into, ctypes.c_size_t(_CHUNK), without_waiting)
        data = os.read(copy, size) if size > 0 else b""
    else:
        return b"", False
    return data, bool(events & ended) and len(data) < _CHUNK


def run_real_program(name: str, args: list[str]) -> int:
    """Replace this process by the program that the fake hides."""
    for folder in (f"{_FOLDER}-real", *os.get_exec_path()):
        path = os.path.join(folder, name)
        if os.path.realpath(folder) != f"{_FOLDER}/bin" and os.path.isfile(path) and os.access(path, os.X_OK):
            os.execv(path, [name, *args])
    return 127


def run_program(name: str, args: list[str]) -> int:
    # With stdin closed, the socket would take its place.
    if (spare := os.open(os.devnull, os.O_RDONLY)) > 2:
        os.close(spare)
    connection = connect("program")
    environment = b"\0".join(b"=".join(pair) for pair in os.environb.items())
    send(connection, b"\0".join(map(os.fsencode, [name, *args])), environment)
    with open(connection.fileno(), "rb", closefd=False) as replies:
        answer = marshal.load(replies)
        if answer is None:
            return run_real_program(name, args)
        stdin, is_complete = capture_stdin()
        send(connection, stdin, b"complete" if is_complete else b"")
        # dryrig closes the connection once it has recorded the input.
        replies.read()
    time.sleep(answer["delay"])
    for path, content in answer["files"].items():
        target = os.path.realpath(os.path.join(answer["project"], path))
        if not target.startswith(f"{answer['project']}/"):
            raise OSError(f"{path} is behind a link that leads out of the workspace")
        os.makedirs(os.path.dirname(target), exist_ok=True)
        with open(target, "wb") as file:
            file.write(content)
    for descriptor, stream in ((1, "stdout"), (2, "stderr")):
        write(descriptor, answer[stream])
    return int(answer["exit_code"])


def run_mcp_server(name: str) -> int:
    import threading

    connection = connect("mcp")
    send(connection, os.fsencode(name))

    def pass_requests() -> None:
        while chunk := os.read(0, _CHUNK):
            connection.sendall(chunk)
        connection.shutdown(_socket.SHUT_WR)

    threading.Thread(target=pass_requests, daemon=True).start()
    while chunk := connection.recv(_CHUNK):
        write(1, chunk)
    return 0


def main(kind: str, name: str, *args: str) -> int:
    try:
        return run_program(name, list(args)) if kind == "program" else run_mcp_server(name)
    except BrokenPipeError:
        return 141
    except (OSError, EOFError) as error:
        print(f"dryrig: the fake {name} failed: {error}", file=sys.stderr)
        return 126


if __name__ == "__main__":
    os._exit(main(*sys.argv[1:]))
