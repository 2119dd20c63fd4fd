import pytest

from ibe_opt.report.formatting import Excerpt, number, percent, supported


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (-0.0, "0"),
        (1098.3412, "1,098.34"),
        (999999.6, "1,000,000"),
        (12345678, "12,345,678"),
        (4e-7, "4e-07"),
        (1e20, "1e+20"),
        (float("nan"), "n/a"),
        (None, "n/a"),
    ],
)
def test_numbers_keep_their_whole_part(value, text):
    assert number(value) == text


def test_only_all_and_nothing_read_as_100_and_0_percent():
    assert list(map(percent, (0, 1e-5, 0.1234, 0.99999, 1))) == ["0%", "<0.1%", "12.3%", ">99.9%", "100%"]


def test_a_column_shares_its_decimals_and_loses_no_small_number():
    columns = {"name": "abcde", "value": [1234.5678, -2.5, 0.0, 3e-7, None], "count": [1_000_000, 3, 0, "tie", 12]}
    table = Excerpt.of(columns, 7, words=["name"])
    assert [row[1] for row in table.rows] == ["1,234.57", "-2.50", "0.00", "3e-07", "n/a"]
    assert [row[2] for row in table.rows] == ["1,000,000", "3", "0", "tie", "12"]
    assert (table.right, table.left_out) == ([1, 2], 2)


@pytest.mark.parametrize(
    ("column", "texts"),
    [
        ([1.234567e-8, -4.5e-9, 0.0], ["1.23457e-08", "-4.5e-09", "0"]),
        ([1.234567e18, 2e15], ["1.23457e+18", "2e+15"]),
        ([2e10, 12.345, 7.0], ["20,000,000,000", "12.3", "7"]),
    ],
)
def test_a_column_keeps_its_figures_in_any_units(column, texts):
    assert [row[0] for row in Excerpt.of({"value": column}, 3, words=[]).rows] == texts


@pytest.mark.parametrize(
    ("figures", "texts"),
    [
        ((6982.84, 4321.0, 11876.5), ("7,000", "4,300", "11,900")),
        ((0.51234, -0.0012, 0.6789), ("0.51", "-0.01", "0.68")),
        ((1234.5678, 1234.1, 1234.9), ("1,234.57", "1,234.10", "1,234.90")),
        ((3.14159e-12, 1.111e-12, 5.555e-12), ("3.1e-12", "1.1e-12", "5.6e-12")),
        ((12.345, 8.76, float("inf")), ("12.3", "8.7", "∞")),
        ((0.0, 0.0, 0.0), ("0", "0", "0")),
        ((2.5, 2.5, 2.5), ("2.5", "2.5", "2.5")),
    ],
)
def test_a_figure_keeps_the_digits_that_its_interval_supports(figures, texts):
    assert supported(*figures) == texts
