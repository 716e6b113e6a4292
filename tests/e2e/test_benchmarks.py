import runpy

import pytest

from support import REPOSITORY

Row = runpy.run_path(REPOSITORY / "benchmarks/measuring.py")["Row"]


@pytest.mark.parametrize(
    ("figure", "must", "goal"),
    [
        (3.0, "2x met", "1.5x met"),
        (4.0, "2x met", "1.5x **missed**"),
        (4.001, "2x **missed**", "1.5x **missed**"),
        (float("nan"), "2x **missed**", "1.5x **missed**"),
    ],
)
def test_a_ratio_past_its_limit_is_marked_as_a_miss(figure, must, goal):
    assert Row("work", "s", figure, "bare", 2.0, must=2, goal=1.5).cells()[-2:] == [must, goal]


def test_a_figure_without_a_baseline_is_held_to_the_limit_itself():
    cells = Row("memory", "MB", 150, must=200, goal=100).cells()
    assert cells == ["memory", "150 MB", "", "", "200 MB met", "100 MB **missed**"]


def test_a_paired_ratio_is_judged_in_place_of_the_ratio_of_the_medians():
    cells = Row("work", "s", 2.0, "bare", 2.0, must=2, goal=1.5, paired_ratio=1.6).cells()
    assert cells[-3:] == ["1.60x", "2x met", "1.5x **missed**"]
