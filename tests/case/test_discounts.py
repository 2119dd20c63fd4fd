import pytest

from ibe_opt import plan
from ibe_opt.case import build_case
from tests.data.helpers import load, refusal


@pytest.mark.parametrize(("rate", "factor"), [("0.035", 1 / 1.035), ("3.5%", 1 / 1.035), ("1900 %", 0.05)])
def test_a_rate_gives_its_factor_and_survives_in_the_settings(tmp_path, rate, factor):
    case = load(tmp_path, f"source: model.csv\ntruth: model.csv\ninitial: worn\ndiscount_rate: {rate}")
    again = build_case(case.settings, tmp_path)
    assert [case.source.discount, case.truth.discount, again.source.discount] == pytest.approx([factor] * 3)


def test_a_perpetuity_is_worth_its_payment_and_that_over_the_rate(tmp_path):
    case = load(tmp_path, "source: m.csv\ndiscount_rate: 4%", m_csv="state,next_state,probability,reward\na,a,1,2")
    assert plan(case.source).value == pytest.approx(2 + 2 / 0.04)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("discount: 0.035", "`discount_rate: 0.035`"),
        ("discount: 0.05", "`discount_rate: 1900%` if that factor"),
        ("discount: 3.5%", "`discount_rate: 3.5%`"),
        ("discount: 3.5", "`discount_rate: 3.5%`"),
        ("discount_rate: 3.5", "`discount_rate: 3.5%`"),
        ("discount_rate: 0.97", "`discount: 0.97`"),
        ("discount_rate: -0.01", "Give a rate from 0"),
        ("discount_rate: true", "Give a rate from 0"),
        ("discount_rate: 3%\ndiscount: 0.9", "`discount_rate` cannot stand beside `discount`"),
        ("# no discount", "`discount` is missing"),
        ("discount_rat: 3%", "Did you mean 'discount_rate'?"),
    ],
)
def test_a_rate_and_a_factor_do_not_pass_for_each_other(tmp_path, line, expected):
    message = refusal(tmp_path, f"source: model.csv\n{line}")
    assert expected in message
    assert "\n" not in message


def test_setting_one_replaces_the_other(tmp_path):
    assert load(tmp_path, set=["discount_rate=25%"]).source.discount == 0.8
    assert load(tmp_path, set=["discount_rate=25%", "discount=null"]).source.discount == 0.8
    assert load(tmp_path, "source: model.csv\ndiscount_rate: 3%", set=["discount=0"]).source.discount == 0
    assert "cannot stand beside" in refusal(tmp_path, set=["discount_rate=25%", "discount=0.5"])
