"""Plots draw the numbers of the tables, own up to doubts, and leave no trace."""

import gc
import io
import weakref
from dataclasses import replace

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
import schedules
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.colors import to_hex
from matplotlib.text import Text

import hierq as hq
from hierq.plots import style
from hierq.plots.sources import grouped
from hierq.trials.declared import declare

pytestmark = pytest.mark.filterwarnings("ignore::hierq.ConvergenceWarning")

ARMS = [r"$\nosuch{x}$", "=1+1 <b>x", "_hidden"]
QUICK = {"draws": 40, "tune": 40, "chains": 2, "cores": 1, "random_seed": 1, "progressbar": False}


@pytest.fixture(scope="module")
def trials():
    """Nine simulated subjects in three arms. The last arm never meets a punishment trial."""
    table = hq.datasets.trial_order()
    number = pd.Series(pd.factorize(table["subject"])[0])
    table = table.assign(arm=np.array(ARMS)[number % 3], age=30 + number**2 % 17, rt=500.0 + table["trial"])
    return table[(number < 9) & ((table["arm"] != "_hidden") | (table["trial_type"] == "reward"))]


@pytest.fixture(scope="module")
def fit(trials):
    return hq.fit(trials, by="arm", formula={"alpha_gain": "arm + age"}, **QUICK)


@pytest.fixture(scope="module")
def grid(trials):
    return hq.fit_grid(trials, cores=1, progressbar=False)


@pytest.fixture(scope="module")
def check(fit):
    return hq.predictive_check(fit, draws=20)


def words(figure):
    return " ".join(" ".join(t.get_text().split()) for t in figure.findobj(Text) if t.get_visible())


def marks(ax, group):
    """The (x, y) of each set of markers in a group's colour and shape."""
    own = style.group_styles(ARMS)[group]
    return [
        line.get_xydata()
        for line in ax.lines
        if line.get_marker() == own["marker"] and to_hex(line.get_color()) == to_hex(own["color"])
    ]


OF_FITS = {
    "groups": lambda f, g, c: hq.plots.groups(f),
    "contrasts": lambda f, g, c: hq.plots.contrasts(f, ["r0_punish", "r0_reward - r0_punish"], rope=0.1),
    "covariate": lambda f, g, c: hq.plots.covariate(f, "alpha_gain", "age"),
    "subjects": lambda f, g, c: hq.plots.subjects(f, "r0_punish"),
    "r0": lambda f, g, c: hq.plots.r0(f),
    "r0_bias": lambda f, g, c: hq.plots.r0_bias(f),
    "performance": lambda f, g, c: hq.plots.performance(f, "r0_reward", "reward"),
    "parity": lambda f, g, c: hq.plots.parity(f, g, "r0_punish"),
    "surface": lambda f, g, c: hq.plots.surface(g, "s01", fit=f),
    "diagnostics": lambda f, g, c: hq.plots.diagnostics(f),
    "learning_curves": lambda f, g, c: hq.plots.learning_curves(f, check=c),
    "stay_shift": lambda f, g, c: hq.plots.stay_shift(f, check=c),
    "spread": lambda f, g, c: hq.plots.spread(f, check=c),
    "comparison": lambda f, g, c: hq.plots.comparison(dict.fromkeys(ARMS, f), unit="trial", criterion="waic"),
}
OF_TRIALS = ["accuracy", "total_points", "reward_punishment", "reward_punishment_bias", "reaction_times"]


@pytest.mark.parametrize("name", OF_FITS)
def test_plots_of_fits_render_and_own_up(name, fit, grid, check):
    before = dict(mpl.rcParams.copy())
    figure = OF_FITS[name](fit, grid, check)
    figure.savefig(io.BytesIO(), dpi=20)  # the first arm's name is no valid formula
    assert "NOT CONVERGED" in words(figure) and "Simulated data" in words(figure)
    assert dict(mpl.rcParams.copy()) == before


@pytest.mark.parametrize("name", [*OF_TRIALS, "learning_curves", "stay_shift"])
def test_plots_of_trials_name_every_group_in_its_colour(name, trials):
    mine = trials.copy()
    mine = declare(mine, simulated=False)
    figure = getattr(hq.plots, name)(mine, by="arm")
    figure.savefig(io.BytesIO(), dpi=20)
    (key,) = figure.legends
    assert [t.get_text().replace(r"\$", "$") for t in key.texts] == ARMS
    assert [handle.get_color() for handle in key.legend_handles] == list(style.PALETTE[:3])
    assert "NOT CONVERGED" not in words(figure) and "Simulated" not in words(figure)
    pd.testing.assert_frame_equal(mine, declare(trials, simulated=False))


def test_groups_draws_the_summary_and_marks_what_is_not_informed(fit):
    (ax,) = hq.plots.groups(fit, "r0_punish", quantity="mean", prob=0.8).axes
    summary = fit.summary(0.8).loc["r0_punish"]
    for row, arm in enumerate(ARMS[:2]):
        np.testing.assert_allclose(marks(ax, arm), [[[summary["mean"][arm], row]]])
        np.testing.assert_allclose(
            ax.lines[2 * row].get_xdata(), summary.loc[arm, ["mean_low", "mean_high"]].tolist()
        )
    assert marks(ax, "_hidden") == []
    assert [(t.get_text(), t.get_position()[1]) for t in ax.texts] == [("not informed", 2)]


def test_contrasts_draws_the_table(fit):
    (ax,) = hq.plots.contrasts(fit, "r0_punish").axes
    row = fit.contrast("r0_punish").iloc[0]
    np.testing.assert_allclose(ax.lines[0].get_xdata(), [row["hdi_low"], row["hdi_high"]])
    assert [t.get_text() for t in ax.texts] == ["not informed"] * 2


def test_subjects_sit_beside_their_own_names(fit):
    first, second = hq.plots.subjects(fit, ["alpha_gain", "r0_punish"]).axes
    names, table = [t.get_text() for t in first.get_yticklabels()], fit.subjects()
    for arm in ARMS:
        ((x, y),) = (found.T for found in marks(second, arm))
        own = table.loc[[names[int(row)] for row in y]]
        assert set(own["arm"]) == {arm}
        np.testing.assert_allclose(x, own["r0_punish"])
    assert len(second.texts) == 3
    assert "3 of 9 values are left out" in words(hq.plots.r0(fit))


def test_learning_curves_are_means_of_subjects_percentages(trials):
    reward = hq.plots.learning_curves(trials, by="arm").axes[0]
    own = trials[(trials["arm"] == ARMS[1]) & (trials["trial_type"] == "reward")]
    expected = 100 * own.groupby(["block", "subject"])["optimal"].mean().groupby("block").mean()
    np.testing.assert_allclose(marks(reward, ARMS[1])[0][:, 1], expected)


def test_performance_scores_only_the_fitted_trials(trials):
    early = hq.fit_grid(trials, "q", window="first 20", cores=1, progressbar=False)
    (ax,) = hq.plots.performance(early, "alpha").axes
    expected = 100 * trials.groupby("subject").head(20).groupby("subject")["optimal"].mean()
    np.testing.assert_allclose(
        ax.lines[0].get_xydata(), np.column_stack([early.estimates["alpha"], expected])
    )


def test_grid_plots(grid, trials):
    other = hq.fit_grid(trials, "q", cores=1, progressbar=False)
    (ax,) = hq.plots.estimates({"split": grid, "q": other}, "bic", by="arm").axes
    expected = [g.summary("arm").loc[("bic", "_hidden"), "mean"] for g in (grid, other)]
    np.testing.assert_allclose(marks(ax, "_hidden")[0][:, 1], expected)
    bars = hq.plots.selection({"split": grid, "q": other}).axes[1].patches
    expected = hq.bms({"split": grid, "q": other}).table["protected_exceedance"]
    np.testing.assert_allclose([bar.get_width() for bar in bars], expected)


def test_the_surface_is_deepest_at_the_estimate(grid):
    ax = hq.plots.surface(grid, "s02", "alpha_gain", "r0_punish").axes[0]
    ((x, y),) = ax.lines[-1].get_xydata()
    at = list(grid.grid["r0_punish"]).index(y), list(grid.grid["alpha_gain"]).index(x)
    assert ax.collections[0].get_array()[at] == pytest.approx(0, abs=1e-9)


def test_a_converged_fit_is_not_flagged(fit):
    good = replace(
        fit.diagnostics,
        groups=fit.diagnostics.groups.assign(r_hat=1.0, ess_bulk=900.0, ess_tail=900.0),
        subjects=fit.diagnostics.subjects * 0 + 1,
        divergences=0,
    )
    assert "NOT CONVERGED" not in words(hq.plots.r0_bias(replace(fit, cache={"diagnostics": good})))


def test_colours_can_be_chosen(trials):
    key = hq.plots.total_points(trials, by="arm", colours={"_hidden": "red"}).legends[0]
    assert [handle.get_color() for handle in key.legend_handles] == [*style.PALETTE[:2], "red"]


def test_figures_are_freed(trials):
    figure = weakref.ref(hq.plots.total_points(trials))
    gc.collect()
    assert figure() is None


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f, g, c: hq.plots.groups(g), "takes a result of hierq.fit,"),
        (lambda f, g, c: hq.plots.estimates(f), "hierq.fit_grid"),
        (lambda f, g, c: hq.plots.groups(f, "beta"), "Unknown parameter"),
        (lambda f, g, c: hq.plots.learning_curves(c), "as check="),
        (lambda f, g, c: hq.plots.spread(f, check=c, by="arm"), "its own groups"),
        (lambda f, g, c: hq.plots.covariate(f, "r0_reward", "age"), "no covariate"),
        (lambda f, g, c: hq.plots.surface(g, "nobody"), "Unknown subject"),
    ],
)
def test_refusals(call, message, fit, grid, check):
    with pytest.raises(hq.InputError, match=message):
        call(fit, grid, check)


@given(st.text("ab $\\_{^", max_size=150), st.integers(5, 40), st.integers(1, 3))
def test_any_label_stays_text_and_fits_its_space(label, width, lines):
    shown = style.text(label, width, lines)
    assert not mpl.cbook.is_math_text(shown)
    rows = shown.replace(r"\$", "$").split("\n")
    assert len(rows) <= lines and max(map(len, rows)) <= width
    assert "…" in shown or "".join("".join(rows).split()) == "".join(label.split())


@given(st.permutations(["g10", "g2", None, "g1", "g2"]))
def test_group_order_ignores_row_order_and_puts_missing_last(labels):
    found = grouped(pd.DataFrame({"arm": labels}), "arm")
    assert list(found.categories) == ["g1", "g2", "g10", "missing"]
    assert list(found) == [label or "missing" for label in labels]


@pytest.mark.slow
def test_a_notebook_shows_each_plot_once(tmp_path):
    import nbformat
    from nbclient import NotebookClient

    plot = "hq.plots.accuracy(trials)"
    cells = {
        "import hierq as hq; trials = hq.datasets.ptsd()": 0,
        plot: 1,
        f"figure = {plot}": 0,
        "import matplotlib.pyplot as plt; plt.plot([1]);": 1,
        f"{plot}  # now with pyplot's inline backend": 1,
        "assert not plt.get_fignums()": 0,
    }
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [sum("image/png" in out.get("data", {}) for out in cell.outputs) for cell in notebook.cells]
    assert shown == list(cells.values())


def test_a_test_phase_has_its_own_cells_and_chance_follows_the_options():
    values = {"alpha": 0.3, "temperature": 0.2}
    selection = schedules.play(schedules.selection, "q", values, n_trials=30)
    (ax,) = hq.plots.accuracy(selection).axes
    assert [t.get_text() for t in ax.get_xticklabels()] == ["reward trials", "reward test\ntrials"]
    assert hq.plots.reward_punishment(selection).axes
    (ax,) = hq.plots.performance(hq.fit_grid(selection, "q", cores=1), "alpha").axes
    wanted = 100 * selection.groupby("subject")["optimal"].mean()
    np.testing.assert_allclose(ax.lines[0].get_ydata(), wanted)
    (ax,) = hq.plots.accuracy(schedules.play(schedules.iowa, "q", values, n_trials=20)).axes
    assert list(ax.lines[-1].get_ydata()) == [25, 25]


def test_plots_take_an_optimisers_estimates(fit):
    found = hq.fit_mle(fit.trials, fit.learner, cores=1)
    assert "maximum likelihood" in " ".join(hq.plots.subjects(found).get_supxlabel().split())
    assert hq.plots.parity(fit, found).axes[0].get_xlabel() == "Maximum likelihood estimate"
    assert len(hq.plots.estimates(found).axes) == len(fit.learner.parameters)
