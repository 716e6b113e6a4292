import random

from dryrig.runs.comparison.noise import decrease_p_values, is_significant, latency_drift


def test_latency_drift():
    steady, slow = [100.0, 104.0, 98.0, 110.0, 101.0], [400.0, 380.0, 420.0, 390.0, 410.0]
    found = latency_drift(
        {
            "slower": (steady, slow),
            "one spike": (steady, [*steady[:4], 5000.0]),
            "tiny": ([1.0] * 5, [3.0] * 5),
            "once": ([100.0], [900.0]),
            "jitter": ([100.0], [150.0]),
        }
    )
    assert [(drift.id, drift.verdict) for drift in found] == [("slower", "confirmed"), ("once", "unconfirmed")]
    (whole,) = latency_drift({str(case): ([100.0 + case], [150.0 + 2 * case]) for case in range(8)})
    assert (whole.id, whole.verdict) == ("", "confirmed")


def test_chance_alone_is_seldom_confirmed_and_a_wide_break_always_is():
    chance = random.Random(1)

    def passes():
        return sum(chance.random() < 0.7 for _ in range(10)), 10

    alarms = sum(
        any(is_significant(p) for p in decrease_p_values({case: (passes(), passes()) for case in range(40)}).values())
        for _ in range(100)
    )
    assert alarms <= 5
    broken = decrease_p_values({case: ((5, 5), (0 if case < 100 else 5, 5)) for case in range(1000)})
    assert [case for case in sorted(broken) if is_significant(broken[case])] == list(range(100))
