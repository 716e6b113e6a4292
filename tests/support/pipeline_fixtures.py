import json
import threading

import pytest

from dryrig import replay
from support import write
from support.mock_pipeline import Answer, MockPipeline, fixture


@pytest.fixture
def mock():
    with MockPipeline() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def run(mock, tmp_path):
    """Replays fixtures against the mock, in this process."""

    def replay_fixtures(*fixtures, **options):
        write(tmp_path, {"fixtures/all.json": list(fixtures)})
        return replay(project=tmp_path, **{"url": mock.url, **options})

    return replay_fixtures


@pytest.fixture
def judge(mock, run):
    """The result of one fixture, with these keys, on this body."""

    def result(body, options=None, **keys):
        mock.answers(Answer([body if isinstance(body, str) else json.dumps(body)]))
        return run(fixture("a", keys.pop("query", None), **keys), **options or {}).cases[0]

    return result
