import json

import pytest

from dryrig import replay
from dryrig.agents.loader import api as loader
from support.sandbox import write

GUARD = 'cd "$CLAUDE_PLUGIN_ROOT"; test ! -e left && touch left && exit {}'


@pytest.mark.sandbox
def test_a_run_loads_a_plugin_once_and_the_next_run_loads_it_anew(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    loads, load = [], loader.load
    monkeypatch.setattr(loader, "load", lambda *given: loads.append(given) or load(*given))
    write(tmp_path / "plugin/.claude-plugin/plugin.json", '{"name": "p"}')

    def outcomes(status, count):
        hook = {"type": "command", "command": GUARD.format(status)}
        write(tmp_path / "plugin/hooks/hooks.json", json.dumps({"hooks": {"Stop": [{"hooks": [hook]}]}}))
        case = {"hook": {"plugin": "plugin", "event": "Stop"}, "checks": ["blocked"]}
        write(tmp_path / "a.dryrig.json", json.dumps([{"id": f"c{number}", **case} for number in range(count)]))
        loads.clear()
        return [case.outcome for case in replay("a.dryrig.json").cases], len(loads)

    first, loads_for_one = outcomes(0, 1)
    assert first == ["fail"]
    assert outcomes(2, 6) == (["pass"] * 6, loads_for_one)
