"""Unit tests start no process, which keeps the whole tier fast."""

import sys

import pytest

_PROCESS_EVENTS = {"subprocess.Popen", "os.fork", "os.posix_spawn", "os.exec", "os.system"}
_started = []


def _record_process(event, arguments):
    if event in _PROCESS_EVENTS:
        _started.append(arguments[:2])


sys.addaudithook(_record_process)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    _started.clear()
    return (yield)


@pytest.fixture(autouse=True)
def no_subprocess():
    yield
    assert not _started, "this test starts a process, so it belongs in tests/integration"
