"""Results in a terminal and in a notebook."""

import io
import re
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib import pyplot

import ibe_opt as ibe
from ibe_opt import progress
from tests.cli.helpers import gamble, write_csv
from tests.experiments.helpers import gamble_experiment

START = "<b>$5 to $9</b>"


@pytest.fixture(autouse=True)
def no_windows():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gamble")
    keys = {"names": {"start": START}, "method": None, "draws": 20, "truth": None, "wins": 10, "losses": 90}
    case = ibe.load_case(gamble(folder, **keys))
    fit = ibe.estimate(case.source, case.counts)
    plan = ibe.plan(case.source)
    rows = [(at, START, "risky", *(("won", 3) if at % 3 else ("lost", 0)), 1, 1) for at in range(30)]
    log = write_csv(folder / "episodes.csv", "episode,state,action,next_state,reward,terminated,propensity", rows)
    study = {
        "tasks": {"family": "grid", "train": 2, "test": 1},
        "methods": ["drat"],
        "seeds": 1,
        "epochs": 2,
        "discount": 0.9,
    }
    return {
        "model": case.source,
        "case": case,
        "estimate": fit,
        "plan": plan,
        "evaluation": ibe.evaluate(fit.mdp, plan.policy),
        "decision": ibe.decide(fit, draws=20),
        "comparison": ibe.compare(fit, {"old": "baseline", "new": "best"}, draws=20),
        "forecast": ibe.forecast(fit, plan.policy, steps=3, draws=20),
        "certificate": ibe.lower_bound(case.source, case.counts, plan.policy),
        "solution": ibe.solve(case),
        "episodes": ibe.evaluate_episodes(case.source, plan.policy, ibe.read_episodes(log, case.source)),
        "experiment": ibe.run_experiment(gamble_experiment(folder, keys, vary={"discount": [0.5, 0.9]}), jobs=1),
        "study": ibe.run_meta(study, jobs=1),
    }


KINDS = (
    "model case estimate plan evaluation decision comparison forecast certificate solution episodes experiment study"
)


@pytest.mark.parametrize("kind", KINDS.split())
def test_every_result_has_a_short_repr_a_table_and_a_plot(results, kind):
    result = results[kind]
    assert len(repr(result)) < 200 and "\n" not in repr(result) and "array(" not in repr(result)
    html = result._repr_html_()
    assert "<table>" in html and len(html) < 10_000 and START not in html
    figure = result.plot()
    assert figure is pyplot.gcf() and any(axes.has_data() for axes in figure.axes)
    figure.savefig(io.BytesIO(), format="svg")


def cells(result):
    rows = re.findall(r"<tr>(.*?)</tr>", result._repr_html_())
    return [re.findall(r"<t[dh][^>]*>(.*?)</t[dh]>", row) for row in rows]


def test_a_plan_shows_its_labels_and_values(results):
    # `risky` pays 3 with probability 0.8.
    assert repr(results["plan"]).startswith("<Plan: Value 2.4;")
    assert ["&lt;b&gt;$5 to $9&lt;/b&gt;", "risky", "2.4"] in cells(results["plan"])
    (axes,) = results["plan"].plot().axes
    assert [label.get_text() for label in axes.get_yticklabels()] == [f"{START}: risky"]
    assert axes.lines[0].get_xdata() == pytest.approx([2.4])


def test_a_large_plan_stays_short():
    from ibe_opt.environments.synthetic import slippery_grid

    plan = ibe.plan(slippery_grid(40, np.random.default_rng(0), 0.8))
    assert len(cells(plan)) < 20 and f"{np.count_nonzero(~plan.mdp.terminal) - 10:,} more" in plan._repr_html_()
    (line,) = plan.plot().axes[0].lines
    assert line.get_ydata()[-1] == plan.values[~plan.mdp.terminal].max()


def test_a_figure_is_chosen_by_name(results):
    assert results["experiment"].plot("sensitivity_discount").axes[0].get_title("left") == "Planned value"
    with pytest.raises(ibe.InputError, match="sensitivity_discount"):
        results["experiment"].plot("regret")


def test_long_work_shows_progress_in_a_notebook_and_nothing_in_a_pipe(monkeypatch, capsys):
    monkeypatch.setattr(progress, "SECONDS_BEFORE_BARS", 0)
    with progress.task("Estimating", 4) as advance:
        advance(1)
    assert capsys.readouterr() == ("", "")

    frames = [""]
    output = SimpleNamespace(update=lambda data, raw: frames.append(data["text/plain"]))
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=None)))
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=lambda *_, **__: output))
    with progress.task("Planning"), progress.task("Estimating", 4) as advance:
        advance(1)
        deadline = time.monotonic() + 30
        while "25%" not in frames[-1] and time.monotonic() < deadline:
            time.sleep(0.01)
        assert re.fullmatch(r"Planning .*\nEstimating .* 25% .*", frames[-1])
    assert frames[-1] == ""
