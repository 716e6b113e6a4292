"""A model's state passing between workers, without a cluster."""

from dryrig import LiveModel
from dryrig.runner.dask.shared_models import ModelLedger, SharedModel, arguments_of


def test_a_worker_has_the_price_of_every_model():
    model = LiveModel("m", price={"input": 1, "output": 2}, prices={"small": {"input": 3, "output": 4}})
    shared = SharedModel("a", print, **arguments_of(model))
    assert (shared.price.output, shared.prices["small"].output) == (2, 4)


def test_trials_share_a_cost_limit_a_pause_and_a_stop():
    model, ledger = LiveModel("m", max_cost=5), ModelLedger()
    one, other = (SharedModel(ticket, ledger.apply, **arguments_of(model)) for ticket in "ab")
    for ticket in "ab":
        ledger.open(ticket, model)

    one.charge(3)
    other.charge(2)
    ledger.apply(one.report())
    one.pause(600)
    one.stopped = "401"
    assert not other.is_over_budget and not other.pause_left and not other.stopped
    for _ in range(2):
        other.update(ledger.states()["m"])

    assert (model.spent, other.spent, other.is_over_budget, other.stopped) == (5, 5, True, "401")
    assert other.pause_left > 0
