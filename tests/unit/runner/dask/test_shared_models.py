"""A model's state passing between workers, without a cluster."""

from dryrig import LiveModel
from dryrig.runner.dask.shared_models import ModelLedger, SharedModel, arguments_of


def test_a_worker_has_the_price_of_every_model():
    model = LiveModel("m", price={"input": 1, "output": 2}, prices={"small": {"input": 3, "output": 4}})
    shared = SharedModel("a", print, **arguments_of(model))
    assert (shared.price.output, shared.prices["small"].output) == (2, 4)


def test_trials_share_a_cost_limit_a_pause_and_a_stop():
    model, ledger = LiveModel("m", max_cost=5), ModelLedger()
    first, second = (SharedModel(ticket, ledger.apply, **arguments_of(model)) for ticket in "ab")
    for ticket in "ab":
        ledger.open(ticket, model)

    first.charge(3)
    second.charge(2)
    ledger.apply(first.report())
    first.pause(600)
    first.stopped = "401"
    assert not second.is_over_budget
    assert not second.pause_left
    assert not second.stopped
    for _ in range(2):
        second.update(ledger.states()["m"])

    assert (model.spent, second.spent, second.is_over_budget, second.stopped) == (5, 5, True, "401")
    assert second.pause_left > 0
