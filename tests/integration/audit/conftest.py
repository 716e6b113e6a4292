import pytest


@pytest.fixture
def without_battery(monkeypatch):
    """Leave out the slow battery of destructive commands, which has a test of its own."""
    monkeypatch.setattr("dryrig.audit.hooks.schedule._run_battery", lambda record: None)
