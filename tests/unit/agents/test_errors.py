"""The errors of an agent run."""

import pickle

import pytest

from dryrig.agents.errors import AgentRunError, PluginRejected, SettingsRejected, with_secrets
from dryrig.core.trace import Trace

TRACE = Trace(target="agent", observed=())


@pytest.mark.parametrize("error_type", [AgentRunError, PluginRejected, SettingsRejected])
def test_an_error_can_be_rebuilt_like_any_run_error_and_pickled(error_type):
    error = pickle.loads(pickle.dumps(error_type("it failed", TRACE, reasons=["why"])))
    assert (type(error), str(error), error.trace, error.reasons) == (error_type, "it failed", TRACE, ("why",))


def test_secrets_are_masked_in_its_data_too():
    def run():
        raise PluginRejected("bad canary-0123456789", reasons=["canary-0123456789"])

    with pytest.raises(PluginRejected) as caught:
        with_secrets(run, {"API_KEY": "canary-0123456789"})
    error, masked = caught.value, "*" * 17
    assert (str(error), error.summary, error.reasons) == (f"bad {masked}", f"bad {masked}", (masked,))
