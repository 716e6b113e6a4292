from dryrig.reports.tables import text_lines

TABLE = [["name", "n"], ["a", 100], ["longer", 2]]


def test_columns_are_aligned():
    assert text_lines(TABLE) == ["name      n", "a       100", "longer    2"]
    assert text_lines(TABLE, align_left=True) == ["name    n", "a       100", "longer  2"]


def test_only_labels_are_truncated_to_fit():
    assert text_lines([["", "n"], ["x" * 50, 12345]], width=27)[1] == "x" * 17 + "...  12345"


def test_text_cannot_break_a_row_or_control_the_terminal():
    assert text_lines([["", "n"], ["a\nb", "\x1b[2J"]])[1] == "a b  \\x1b[2J"
