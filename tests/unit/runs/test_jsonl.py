"""The appender that both `trials.jsonl` and `spending.jsonl` use."""

import errno
import os

import pytest

from dryrig import InvalidInput, SetupError
from dryrig.runs.jsonl import decode_lines, open_appender


def test_a_line_that_a_crash_cut_short_is_ignored_and_then_replaced(tmp_path):
    file = tmp_path / "lines.jsonl"
    file.write_bytes(b"1\n23")
    assert list(decode_lines(file, int)) == [1]
    with open_appender(file) as append:
        append(b"4")
    assert file.read_bytes() == b"1\n4\n"


def test_a_write_that_fails_half_way_is_rolled_back(tmp_path, monkeypatch):
    file, real_write = tmp_path / "lines.jsonl", os.write

    def write_until_full(descriptor, data):
        if os.fstat(descriptor).st_size >= 4:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real_write(descriptor, data[:1])

    with open_appender(file) as append, monkeypatch.context() as patch:
        patch.setattr(os, "write", write_until_full)
        append(b"1")
        with pytest.raises(SetupError, match="No space left"):
            append(b"2345")
    assert file.read_bytes() == b"1\n"


def test_a_second_writer_is_rejected(tmp_path):
    file = tmp_path / "lines.jsonl"
    with open_appender(file), pytest.raises(InvalidInput, match="another dryrig is writing"), open_appender(file):
        pass
