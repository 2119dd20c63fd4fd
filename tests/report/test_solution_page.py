"""`report.html`, as Chromium shows it."""

from dataclasses import replace

import numpy as np
import pytest

import ibe_opt as ibe
from ibe_opt.environments.environment import Grid
from ibe_opt.environments.geometry import ARROWS, lattice
from ibe_opt.environments.simulate import simulate_counts
from ibe_opt.environments.synthetic import slippery_grid
from ibe_opt.report.solution_page import solution_page
from tests.cli.helpers import BOUND, ROBUST, ROOT, chain, gamble, write_csv
from tests.report.browser import chromium


@pytest.fixture(scope="module")
def tab():
    with chromium() as tab:
        yield tab


@pytest.fixture
def shown(tab, tmp_path):
    """Solves a case, opens its page, and checks what holds for every page."""

    def show(case, title="A case"):
        solution = ibe.solve(case if isinstance(case, ibe.Case) else ibe.load_case(case))
        (path := tmp_path / "report.html").write_text(solution_page(solution, title), encoding="utf-8")
        assert not tab.open(path, width=380).scrolls_sideways()
        assert not tab.open(path).scrolls_sideways()
        assert (tab.requests, tab.complaints) == ([path.as_uri()], [])
        assert "guarantee" not in tab.text().lower()
        return solution

    return show


def test_the_recommendation_leads_then_the_value_the_policy_and_the_evidence(tab, shown, tmp_path):
    solution = shown(
        gamble(tmp_path, wins=100, losses=900, confidence=0.95, side_information=[{"total_variation": {"radius": 0.6}}])
    )
    assert tab.each("section", "e.id") == [
        "answer",
        "shift",
        "policy",
        "comparison",
        "forecast",
        "evidence",
        "notes",
        "run",
    ]
    assert tab.each("#advice li") == ["In state start: safe (in place of risky)"]
    assert "for a start from state start" in tab.text("#start")
    assert "worth 2.4 in the source. In the target, expect 0.6 (75% less), and 1 with" in tab.text("#shift")
    assert tab.rows("#surprises") == [["start", "risky", "lost", "900 of 1,000", "20%", "80%"]]
    # The bound holds `risky` at 3 · 0.2, so `safe` gains 1 − 0.6.
    assert tab.rows("#decisions") == [["start", "risky", "safe", "1,000", "0", "0.4"]]
    assert "Thin evidence" in tab.text("#decisions")
    assert tab.each(".figure") == ["1", f"{solution.certificate.value:.6g}", "1"]
    assert tab.rows("#measures") == [
        ["Value in the estimate", "1", "0.60"],
        ["Value in the true target", "1", "0.75"],
        ["Regret in the true target", "0", "0.25"],
    ]
    assert tab.each("#value li") == list(solution.certificate.assumptions)
    assert tab.rows("#bounds") == [["total_variation (radius 0.6)", "2", "1", "50%"]]
    assert ["start", "risky", "lost: 0.2 → 0.8", "0.600", "1,000", "total_variation"] in tab.rows("#coverage")
    assert "contradicts" in tab.text(".warning")
    assert tab.each("#notes li") == [note.replace("`", "") for note in solution.notes]


def test_costs_are_saved_in_the_worst_case_and_bounded_from_above(tab, shown, tmp_path):
    shown(gamble(tmp_path, paid="cost", confidence=0.9, **ROBUST))
    assert tab.each("#decisions th")[-1] == "Saving"
    assert tab.rows("#decisions") == [["start", "safe", "risky", "0", "10", "0.1"]]
    assert tab.each(".name") == ["Worst-case cost", "Certified upper bound", "True cost"]


def test_a_horizon_shows_the_steps_at_which_a_decision_changed(tab, shown, tmp_path):
    # `risky` pays 3 on a win, and a loss lets it try again: with two steps to go it beats `safe`, with one it does not.
    path = gamble(tmp_path, horizon=3, discount=1, truth=None, terminal=["done", "won"])
    rows = [("start", "safe", "done", 1, 1), ("start", "risky", "won", 0.8, 3), ("start", "risky", "start", 0.2, 0)]
    write_csv(tmp_path / "source.csv", "state,action,next_state,probability,reward", rows)
    write_csv(
        tmp_path / "log.csv",
        "state,action,next_state,count",
        [("start", "risky", "won", 2), ("start", "risky", "start", 8)],
    )
    shown(path)
    assert tab.rows("#decisions") == [["start", "risky", "safe", "10", "0", "2", "1"]]
    assert tab.rows("#rules") == [["start", "risky, then safe from step 2", "1.72", "10"]]
    strips = tab.each(".strips .track > span", "[e.title, e.getBoundingClientRect().width]")
    assert [name for name, _ in strips] == ["risky", "safe"]
    assert strips[0][1] == pytest.approx(2 * strips[1][1], rel=0.01)


@pytest.mark.parametrize(
    ("case", "lead"),
    [
        (chain, "Markov chain"),
        (lambda folder: gamble(folder, target=None), "no target"),
        (lambda folder: gamble(folder, **BOUND), "the same as the source's policy"),
        (lambda folder: gamble(folder, wins=0, losses=0), "the same as the source's policy"),
    ],
)
def test_a_page_without_changes_says_why(tab, shown, tmp_path, case, lead):
    shown(case(tmp_path))
    assert lead in tab.text("#answer .lead") and not tab.each("#decisions")
    assert tab.each("#value code") == ["confidence: 0.95"]


def test_an_oracle_is_marked_at_the_top(tab, shown, tmp_path):
    shown(gamble(tmp_path, side_information=[{"total_variation": {"radius": "oracle"}}]))
    assert tab.text("main > :first-child").startswith("Oracle result.")


def test_labels_stay_text(tab, shown, tmp_path):
    names = {
        "start": "<b>x</b>" + "y" * 200,
        "safe": "</td><script>document.title='run'</script>",
        "risky": "=1+1 &amp; {{ 7*7 }}",
    }
    shown(gamble(tmp_path, names=names), title="<i>café</i>")
    assert tab.rows("#decisions")[0][:3] == [names["start"], names["risky"], names["safe"]]
    assert tab.each("b, script, h1 i") == []
    assert tab.evaluate("document.title") == "<i>café</i> · ibe-opt"


def test_a_grid_world_gets_its_policy_drawn(tab, shown):
    solution = shown(ROOT / "cases/slippery_lake.yml")
    terminal, changed = solution.mdp.terminal, solution.policy != solution.run.source_plan.policy
    # FrozenLake's actions are left, down, right and up.
    assert (
        tab.each("#map g > text:first-of-type")
        == np.where(terminal, "", np.array(list("←↓→↑"))[solution.policy]).tolist()
    )
    assert tab.each("#map g", "e.classList.contains('changed')") == (changed & ~terminal).tolist()
    corners = np.array(tab.each("#map g rect", "(box => [box.y, box.x])(e.getBoundingClientRect())"))
    assert np.rint((corners - corners[0]) / (corners[5] - corners[0])).tolist() == lattice(range(4), range(4)).tolist()


def test_the_page_of_100_000_states_stays_small(tab, shown, tmp_path):
    side = 317
    source, truth = (slippery_grid(side, np.random.default_rng(0), 0.8, wind=wind) for wind in (0, 0.3))
    counts = simulate_counts(truth, np.random.default_rng(1), total=200_000)
    case = replace(ibe.Case(source, counts), grid=Grid(lattice([0], range(side), range(side)), ARROWS), method="mle")
    solution = shown(case)
    changed = np.count_nonzero(solution.policy != solution.run.source_plan.policy)
    assert f"in {changed:,} of 100,489 states" in tab.text("#answer .lead")
    assert f"{changed - len(tab.rows('#decisions')):,} more are not shown" in tab.text("#decisions")
    assert tab.each("#map img", "[e.naturalWidth, e.naturalHeight]") == [[side, side]] * 3
    assert (tmp_path / "report.html").stat().st_size < 600_000
    assert tab.evaluate("document.documentElement.scrollHeight") < 5000


def test_the_answer_leads_and_its_histogram_holds_every_draw(tab, shown, tmp_path):
    decision = shown(gamble(tmp_path, wins=26, losses=74, method=None, caution=0, draws=60)).decision
    assert "Should you switch?" in tab.text("#answer")
    draws, losses = (
        [int(title.split()[0]) for title in tab.each(f"#draws {bars}", "e.title")] for bars in ("[title]", ".loss")
    )
    assert sum(draws) == 60 and sum(losses) == np.count_nonzero(decision.gain_draws < 0)
    assert float(tab.each("#answer .figure")[0]) == pytest.approx(decision.gain, abs=0.05)
    # The change of environment and the gain together lead from the source's value to the target's.
    source, kept, new = (float(title) for title in tab.each("#shift .dot", "e.title"))
    assert (source, new - kept, new) == pytest.approx((2.4, decision.gain, decision.value), abs=1e-3)


def test_a_baseline_that_breaks_a_limit_is_left_although_that_loses(tab, shown, tmp_path):
    # `risky` spends 3 and `safe` 1, so a budget of 2 takes each half the time.
    write_csv(tmp_path / "spend.csv", "action,spend", [("safe", 1), ("risky", 3)])
    keys = {"outcomes": "spend.csv", "limits": {"spend": {"at_most": 2}}, "baseline": "all:risky"}
    solution = shown(gamble(tmp_path, wins=80, losses=20, method=None, draws=20, **keys))
    assert solution.decision.gain < 0 and tab.text("#answer .lead").startswith("Yes, to keep the limits.")
    assert "risky 50% / safe 50%" in tab.text("#advice")
    assert tab.rows("#decisions")[0][3:] == ["100", "0"]
    ((name, bound, planned, _, price),) = tab.rows("#outcomes")
    assert (name, bound, planned, float(price)) == ("spend", "at most 2", "2", pytest.approx(0.7, abs=0.01))
    assert [row[0] for row in tab.rows("#comparison .scroll:first-of-type")][:3] == [
        "baseline",
        "new policy",
        "always safe",
    ]


def test_moves_that_the_source_rules_out_are_named_first_and_chance_is_no_surprise(tab, shown, tmp_path):
    path = gamble(tmp_path, truth=None, initial=None, unlisted_rewards="worst")
    moves = [("start", "risky", "won", 7), ("start", "risky", "lost", 3), ("start", "safe", "lost", 1)]
    write_csv(tmp_path / "log.csv", "state,action,next_state,count", moves)
    shown(path)
    assert [row[:5] for row in tab.rows("#surprises")] == [["start", "safe", "lost", "1 of 1", "0%"]]
    assert "an even spread over all 4 states, terminal ones too, since the case names no initial" in tab.text("#start")
