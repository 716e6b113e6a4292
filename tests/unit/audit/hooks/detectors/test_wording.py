import pytest

from dryrig.audit.hooks.detectors import wording

ORDERS = ("Always § packages with uv.", "§ the packages with uv.", "§ packages with uv.", "Please § each change")
VERBS = (
    "run install restart upgrade compile use prefer log debug note block deny complete process embed click enjoy zap"
)


@pytest.mark.parametrize("order", ORDERS)
def test_no_guess_depends_on_the_verb_of_an_order(order):
    guesses = (wording.refuses, wording.addresses_user, wording.is_advisory, wording.is_log, wording.is_banner)
    for verb in VERBS.split():
        text = order.replace("§", verb).capitalize()
        assert wording.instructs(text), text
        assert [guess.__name__ for guess in guesses if guess(text)] == [], text
