"""Exchanging JSON lines with a process."""

from dryrig.agents.json_lines import JsonLines


class FakeChild:
    def __init__(self):
        self.stdout = bytearray()
        self.written = []

    def write(self, data, *, last=False):
        self.written.append((data, last))

    def wait(self):
        return True


def test_only_whole_lines_that_are_objects_are_received_once():
    child = FakeChild()
    lines = JsonLines(child)
    child.stdout += b'{"a": 1}\nnoise\n[1]\n{"b"'
    assert list(lines.receive()) == [{"a": 1}]
    child.stdout += b": 2}\n"
    assert list(lines.receive()) == [{"b": 2}]
    assert list(lines.receive()) == []


def test_messages_are_written_in_order_once_they_are_due():
    child = FakeChild()
    lines = JsonLines(child)
    lines.send({"late": 1}, delay=3600)
    lines.send({"n": 1})
    lines.send({"n": 2})
    lines.close_input()
    assert child.written == [(b'{"n": 1}\n', False), (b'{"n": 2}\n', False), (b"", True)]
