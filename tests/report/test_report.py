"""The report is whole, self-contained and true to its fit."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from pages import Page

import hierq as hq
from hierq.cli import main
from hierq.models.problem import Problem, Settings
from hierq.report import blocks, findings, methods, sections, write_report
from hierq.studies.variants import USUAL
from hierq.trials.declared import declare

pytestmark = pytest.mark.filterwarnings("ignore::hierq.ConvergenceWarning")

ARMS = ["<script>alert(1)</script>", '"><b>$x$']
QUICK = {"draws": 40, "tune": 40, "chains": 2, "cores": 1, "random_seed": 7, "progressbar": False}


def written(fit, prob=0.95, ranking=None):
    return " ".join(f"{b.words} {b.content or ''}" for b in methods.section(fit, prob, None, ranking))


@pytest.fixture(scope="module")
def trials():
    table = hq.datasets.trial_order()
    number = pd.Series(pd.factorize(table["subject"])[0])
    table = table.assign(arm=np.array(ARMS)[number % 2], age=30 + number**2 % 17)
    return table[(number < 6) & (table["trial"] <= 80)]


@pytest.fixture(scope="module")
def fit(trials):
    return hq.fit(trials, "q", by="arm", **QUICK)


@pytest.fixture
def no_pictures(monkeypatch):
    """Drawing takes most of a report's time, and the first test covers it."""
    monkeypatch.setattr(blocks, "picture", lambda title, figure: blocks.Block("text", title))


@pytest.fixture
def no_refits(monkeypatch):
    """So few draws give high Pareto k."""
    monkeypatch.setattr("hierq.comparison.predictive_density.MOST_REFITS", 0)


def test_a_report_is_whole_and_self_contained(fit, tmp_path, no_refits):
    with warnings.catch_warnings(record=True, action="always") as caught:
        path = fit.report(tmp_path / "new" / "r.html", title="<i>Ours</i> & ü", cores=1)
    assert [w.category for w in caught] == [hq.ConvergenceWarning]
    assert list(path.parent.iterdir()) == [path]
    page = Page(path)
    assert page.tags.count("img") == 7 and not {"script", "b", "i"} & set(page.tags)
    assert list(page.sections)[1:3] == ["findings", "what-the-model-misses"] and page.internals == []
    assert not any(words in page.open for words in ("s01", "bulk ESS")) and "s01" in page.sections["details"]
    assert all(link.startswith("data:") or link[1:] in page.sections for link in page.links)
    assert all(words in page.sections[""] for words in ("<i>Ours</i> & ü", "Simulated data", "NOT CONVERGED"))
    row = fit.contrast("alpha").iloc[0]
    for words in (*ARMS, f"[{row['hdi_low']:.3f}, {row['hdi_high']:.3f}]".replace("-", "−")):
        assert words in page.sections["estimates"]
    assert f"−{-hq.compare({'q': fit})['elpd'].item():.1f}" in page.sections["details"]
    for words in ("480 choices of 6 simulated", "2 chains of 40 draws", "seed 7", "DID NOT", hq.__version__):
        assert words in page.sections["methods"]
    assert "Merkle" in page.sections["references"] and "NumPyro" not in page.sections["references"]


def test_sections_that_cannot_be_computed_say_why(trials, tmp_path, no_pictures):
    one = trials[trials["subject"] == "s01"].drop(columns="optimal")
    one = one.assign(choice=one["choice"].where(one["stimulus"] != "S1", "A"))
    one = declare(one, simulated=False)
    alone = hq.fit(one, "q", pooling="none", **QUICK)
    page = Page(write_report(alone, tmp_path / "r.html"))
    found = page.sections
    assert all("without pooling" in found[name] for name in ("findings", "estimates"))
    assert all(w in found["what-the-model-misses"] for w in ("could not be replayed", "One-step", "curves"))
    assert "recorded history" in found["methods"] and page.internals == []
    assert "Without pooling" in found["details"] and "s01" in found["details"]
    assert not any(w in found["methods"] for w in ("cross-validation", "replayed", "simulated", "of the sds"))
    assert "Simulated" not in found[""]


def test_the_command_compares_saved_fits(fit, trials, tmp_path, no_pictures, no_refits):
    fit.save(tmp_path / "first" / "fit.nc")
    rival = hq.fit(trials, "gain_loss", **QUICK).save(tmp_path / "rival.nc")
    done = CliRunner().invoke(main, ["report", str(tmp_path / "first"), str(rival), "--cores", "1"])
    path = tmp_path / "first" / "report.html"
    assert done.exit_code == 3 and str(path) in done.output
    found = Page(path).sections
    assert "A fit of q" in found[""] and "Simulated data" in found[""]
    assert "gain_loss" in found["model-comparison"] and "lear winner" in found["model-comparison"]


def test_the_command_goes_from_a_file_to_the_report(trials, tmp_path, no_pictures, no_refits, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trials.to_csv("study.csv", index=False)
    line = "report study.csv --by arm --draws 40 --tune 40 --chains 2 --cores 1 --seed 7"
    assert "one or more --learner" in CliRunner().invoke(main, line).output
    # This learner cannot learn, so it predicts clearly worse although it is named first.
    done = CliRunner().invoke(main, f"{line} --learner q --learner gain_loss --fix alpha=0")
    assert done.exit_code == 3, done.output
    page = Page(tmp_path / "hierq-out/report.html")
    assert "A fit of gain_loss" in page.sections[""] and "from gain_loss" in page.sections["findings"]
    assert "free for each level of arm" in page.sections["methods"] and page.internals == []
    assert hq.load("hierq-out/fit-q.nc").learner.fixed == {"alpha": 0}
    assert "not to saved ones" in CliRunner().invoke(main, "report hierq-out/fit-q.nc --by arm").output


@pytest.fixture(scope="module")
def gap():
    """A fit of groups whose temperatures are far apart, and a test of that in one variant."""
    truth = pd.DataFrame({"alpha": 0.3, "temperature": [0.1, 1.5] * 4}, range(8))
    trials = hq.simulate("q", truth, hq.make_task(range(8), random_seed=1), random_seed=1)
    trials = trials.assign(arm=np.array(ARMS)[trials["subject"].astype(int) % 2])
    fit = hq.fit(trials, "q", by="arm", pooling="complete", cores=1, random_seed=1)
    return fit, hq.robustness(fit, "temperature", skip=USUAL, variants={"again": fit}, cores=1)


def test_only_a_finding_that_held_is_green(gap, tmp_path, no_pictures, monkeypatch):
    fit, tested = gap

    def page_of(**options):
        return Page(fit.report(tmp_path / "r.html", loo=False, **options))

    untested = page_of()
    row = fit.contrast("temperature", ARMS[1], ARMS[0]).iloc[0]
    assert row["hdi_low"] > 0 and f"differ by {row['mean']:.2f}" in untested.sections["findings"]
    assert "Not tested against rivals" in untested.open and "upheld" not in untested.classes
    assert "refitted" not in untested.sections["methods"] and "script" not in untested.tags

    monkeypatch.setattr(findings, "robustness", lambda *_, **__: tested)
    held = page_of(robustness=True)
    assert held.classes.count("upheld") == 1 and "It holds in every variant" in held.open
    assert "refitted" in held.sections["methods"] and held.internals == []
    for verdict, words in (("withdrawn", "Did not survive"), ("undecided", "Undecided")):
        judged = replace(tested, findings=tested.findings.assign(verdict=verdict))
        cards = [b for b in findings.section(fit, findings.gather(fit, 0.95, judged, {}, 1, False), 0.95)]
        card = next(block.content for block in cards if block.kind == "finding")
        assert card["verdict"].startswith(words) and card["style"] != "upheld"


def test_a_test_of_another_fit_is_refused(gap, fit, tmp_path):
    with pytest.raises(hq.InputError, match="another fit"):
        fit.report(tmp_path / "r.html", robustness=gap[1])
    with pytest.raises(hq.InputError, match="Give the report the same"):
        gap[0].report(tmp_path / "r.html", robustness=gap[1], prob=0.9)


def test_misses_are_told_with_their_direction(gap, no_pictures):
    fit = gap[0]
    check = hq.predictive_check(fit, draws=20)
    inside = {"predicted_low": -1e3, "predicted_high": 1e3}
    curves = check.curves.assign(**inside)
    curves.iloc[0, :4] = 90.0, 60.0, 55.0, 65.0
    doctored = replace(check, curves=curves, spread=check.spread.assign(**inside))
    told = [block.words for block in sections.misses(fit, doctored) if block.kind == "miss"]
    assert told[0].startswith(f"Learning curves: the model is too low in 1 of {len(curves)} values")
    assert "an observed 90.0 against a predicted 60.0 [55.0, 65.0]" in told[0]
    assert not any(words.startswith("Spread") for words in told)


def test_no_verdict_outlives_its_diagnostics(fit, no_pictures, no_refits, monkeypatch):
    monkeypatch.setattr(sections, "plot", lambda *_, **__: ())
    fits = {"one": fit, "other": fit}
    ranking = hq.compare(fits, cores=1).assign(doubt=["", "a refit did not converge"])
    alarms = [block.words for block in sections.comparison(fits, ranking) if block.kind == "alarm"]
    caption = " ".join(hq.plots.comparison(ranking).get_supxlabel().split())
    for text in (alarms[-1], caption, written(fit, ranking=ranking)):
        assert "other: a refit did not converge" in text and "Clear winner" not in text


def test_a_failure_keeps_the_old_report(fit, tmp_path, monkeypatch):
    path = tmp_path / "r.html"
    path.write_text("old")
    monkeypatch.setattr(blocks, "picture", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        fit.report(path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_bad_arguments_are_refused(fit, trials, tmp_path):
    other_data = replace(fit, problem=Problem(trials.iloc[:-1], fit.learner, fit.problem.settings))
    for name, options, message in [
        ("fit.nc", {}, "ends in .html"),
        ("r.html", {"others": [fit]}, "by name"),
        ("r.html", {"others": {"q": other_data}}, "different data"),
        ("r.html", {"robustness": "yes"}, "takes True, False"),
        ("r.html", {"prob": 95}, "between 0 and 1"),
    ]:
        with pytest.raises(hq.InputError, match=message):
            fit.report(tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


def step(state, trial, p):
    return {"logit": p.weight * state.last, "last": 2 * trial.choice - 1}


STICKY = hq.Learner("q", {"weight": (-3, 3)}, {"last": 0}, step)


@pytest.mark.parametrize(
    ("learner", "settings", "said", "unsaid"),
    [
        ("r0_inverse", {}, ["−r0 on punishment", "shared by all subjects", "Metropolis"], ["LKJ", "window"]),
        ("q", {"pooling": "complete"}, ["Pooling was complete"], ["sd ~"]),
        ("q", {"correlated": 3.0, "group_sd": True, "by": ["arm"]}, ["LKJ(3)", "for each group"], ["common"]),
        ("q", {"formula": {"alpha": "age"}}, ["of alpha followed the linear model ~ age", "effects ~"], []),
        ("q", {"window": "last 20"}, ["120 choices", "(last 20)", "carried over"], []),
        (
            "q",
            {"within": ["block"]},
            ["within-subject sd ~ HalfNormal(0.5)", "carried over between the levels of block"],
            ["afresh"],
        ),
        ("q", {"within": ["block"], "carry_over": False}, ["afresh with each block"], ["carried over"]),
        ("q", {"outcome_scale": 50}, ["divided by 50"], []),
        ("q", {"outcome_scale": 1}, [], ["divided by"]),
        ("gain_loss+outcome_rates+initial_q", {}, ["The outcome picks the rate", "starts at q0"], ["errors"]),
        ("pst_gainloss_Q", {}, ["softmax(beta × Q)", "HalfNormal(0.2)"], ["temperature"]),
        (
            hq.learner("r0", fixed={"r0": 0.5}, priors={"all": {"sd": "HalfNormal(2)"}}),
            {},
            ["r0 at 0.5", "HalfNormal(2)"],
            ["HalfNormal(1)"],
        ),
        (STICKY, {}, ["defined by the analyst", "logit(B) = weight × last"], ["Myers"]),
        (hq.learner(STICKY, parts="lapse"), {}, ["last ← 2 × choice − 1", "responses = lapse"], []),
        (replace(STICKY, equations=["It repeats itself."]), {}, ["It repeats itself."], ["←"]),
    ],
)
def test_the_methods_follow_the_model(fit, trials, learner, settings, said, unsaid):
    problem = Problem(trials, hq.learner(learner), Settings(**settings))
    text = written(replace(fit, problem=problem), 0.9)
    assert [words for words in [*said, "90%"] if words not in text] == []
    assert [words for words in unsaid if words in text] == []


def test_the_methods_follow_the_sampler(fit):
    text = written(replace(fit, options=replace(fit.options, nuts_sampler="numpyro")))
    assert "NumPyro" in text and "Metropolis" not in text and "in nutpie" not in text
    assert any("Phan" in reference for reference in methods.references(text))


@pytest.mark.slow
def test_the_demo_writes_its_report(tmp_path):
    done = CliRunner().invoke(main, ["demo", "--out", str(tmp_path)])
    assert done.exit_code == 0 and str(tmp_path / "report.html") in done.output
    found = Page(tmp_path / "report.html").sections
    assert "Simulated data" in found[""] and "sampling converged" in found[""]
    assert not any("could not be given" in text for text in found.values())


@pytest.mark.slow
def test_a_false_finding_does_not_survive_the_default_report(tmp_path):
    """One-rate learners who start at 0.5 seem to have two rates, to a model that starts at 0."""
    truth = {"alpha": 0.3, "temperature": 0.25, "q0": 0.5}
    task = pd.DataFrame({"subject": np.repeat(range(20), 120), "stimulus": list("uvwxyz") * 400})
    rates = {"A": {1: 0.7, 0: 0.3}, "B": {1: 0.3, 0: 0.7}}
    trials = hq.simulate("q+initial_q", truth, task, rates=rates, random_seed=1)
    trials.to_csv(tmp_path / "study.csv", index=False)
    line = ["report", str(tmp_path / "study.csv"), "--learner", "gain_loss", "--seed", "1", "--cores", "1"]
    done = CliRunner().invoke(main, [*line, "--out", str(tmp_path)])
    assert done.exit_code == 0, done.output
    page = Page(tmp_path / "report.html")
    assert "Did not survive its rivals" in page.open and "with a free starting value" in page.open
    assert "upheld" not in page.classes and page.internals == []
