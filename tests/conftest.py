import functools
import os
import shutil
import signal

import pytest
from hypothesis import settings

from dryrig import SetupError
from dryrig.sandbox.probe import probe_sandbox
from support import REPOSITORY

pytest_plugins = [
    "support.browser_fixtures",
    "support.pipeline_fixtures",
    "support.postgres",
    "support.source_fixtures",
    "support.team",
]

# A shell starts a background job with SIGINT ignored, and every child inherits that. The Ctrl-C tests need it.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# The tests use the pinned CLIs and their own servers, whatever keys and endpoints the developer's shell has.
_AMBIENT = ("ANTHROPIC_", "CLAUDE", "CODEX_", "OPENAI_", "OPENROUTER_", "GITHUB_", "GH_", "SLACK_", "XANO_", "ZEP_")
for name in list(os.environ):
    if name.startswith((*_AMBIENT, "DRYRIG_CLAUDE", "DRYRIG_CODEX", "DRYRIG_STORE")):
        del os.environ[name]
os.environ["DRYRIG_TRACEBACK"] = "1"
os.environ["PATH"] += f"{os.pathsep}{REPOSITORY / '.tools/bin'}"


@functools.cache
def sandbox_problem():
    try:
        probe_sandbox()
    except SetupError as error:
        return str(error)
    return None


def pytest_runtest_setup(item):
    for mark in item.iter_markers("needs"):
        for program in mark.args:
            if not shutil.which(program):
                pytest.skip(f"needs {program}; enable with: sudo scripts/system-packages")
    if item.get_closest_marker("sandbox") and sandbox_problem():
        if not shutil.which("bwrap"):
            pytest.skip("needs bubblewrap, on Linux; enable with: sudo scripts/system-packages")
        pytest.skip(sandbox_problem())


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    skipped = reporter and (reporter.stats.get("skipped") or reporter.stats.get("xfailed"))
    if skipped and os.environ.get("DRYRIG_TESTS_MAY_NOT_SKIP"):
        reporter.write_line(f"\n{len(skipped)} tests were skipped, which is not allowed here", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
