"""The report is whole, self-contained and true to its fit."""

import warnings
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import hierq as hq
from hierq.cli import main
from hierq.models.problem import Problem, Settings
from hierq.report import blocks, methods, sections, write_report
from hierq.trials.declared import declare

pytestmark = pytest.mark.filterwarnings("ignore::hierq.ConvergenceWarning")

ARMS = ["<script>alert(1)</script>", '"><b>$x$']
QUICK = {"draws": 40, "tune": 40, "chains": 2, "cores": 1, "random_seed": 7, "progressbar": False}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.sections, self.section = [], [], {}, ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]
        self.section = dict(attrs)["id"] if tag == "section" else self.section

    def handle_data(self, data):
        self.sections[self.section] = f"{self.sections.get(self.section, '')} {data}"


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
    monkeypatch.setattr(sections, "picture", lambda title, figure: blocks.Block("text", title))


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
    assert all(link.startswith("data:") or link[1:] in page.sections for link in page.links)
    assert all(words in page.sections[""] for words in ("<i>Ours</i> & ü", "Simulated data", "NOT CONVERGED"))
    row = fit.contrast("alpha").iloc[0]
    for words in (*ARMS, f"[{row['hdi_low']:.3f}, {row['hdi_high']:.3f}]"):
        assert words in page.sections["contrasts"]
    assert f"{hq.compare({'q': fit})['elpd'].item():.1f}" in page.sections["model-comparison"]
    assert "To add rivals" in page.sections["model-comparison"]
    for words in ("480 choices of 6 simulated", "2 chains of 40 draws", "seed 7", "DID NOT", hq.__version__):
        assert words in page.sections["methods"]
    assert "Merkle" in page.sections["references"] and "NumPyro" not in page.sections["references"]


def test_sections_that_cannot_be_computed_say_why(trials, tmp_path, no_pictures):
    one = trials[trials["subject"] == "s01"].drop(columns="optimal")
    one = one.assign(choice=one["choice"].where(one["stimulus"] != "S1", "A"))
    one = declare(one, simulated=False)
    alone = hq.fit(one, "q", pooling="none", **QUICK)
    found = Page(write_report(alone, tmp_path / "r.html")).sections
    assert "no group-level draws" in found["estimates"] and "s01" in found["estimates"]
    assert "no group-level draws" in found["contrasts"]
    assert all(
        words in found["predictive-checks"] for words in ("could not be replayed", "One-step", "curves")
    )
    assert "recorded history" in found["methods"]
    assert "Without pooling" in found["model-comparison"]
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


def test_no_verdict_outlives_its_diagnostics(fit, no_pictures, no_refits, monkeypatch):
    monkeypatch.setattr(sections, "_plot", lambda *_, **__: ())
    fits = {"one": fit, "other": fit}
    ranking = hq.compare(fits, cores=1).assign(doubt=["", "a refit did not converge"])
    alarms = [block.words for block in sections.comparison(fits, ranking) if block.kind == "alarm"]
    caption = " ".join(hq.plots.comparison(ranking).get_supxlabel().split())
    for text in (alarms[-1], caption, methods.paragraph(fit, 0.95, None, ranking, 0)):
        assert "other: a refit did not converge" in text and "Clear winner" not in text


def test_a_failure_keeps_the_old_report(fit, tmp_path, monkeypatch):
    path = tmp_path / "r.html"
    path.write_text("old")
    monkeypatch.setattr(sections, "picture", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        fit.report(path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_bad_arguments_are_refused(fit, trials, tmp_path):
    other_data = replace(fit, problem=Problem(trials.iloc[:-1], fit.learner, fit.problem.settings))
    for name, options, message in [
        ("fit.nc", {}, "ends in .html"),
        ("r.html", {"others": [fit]}, "by name"),
        ("r.html", {"others": {"q": other_data}}, "different data"),
        ("r.html", {"prob": 95}, "between 0 and 1"),
    ]:
        with pytest.raises(hq.InputError, match=message):
            fit.report(tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


def step(state, trial, p):
    return {"logit": p.weight * state.last, "last": 2 * trial.choice - 1}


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
        ("gain_loss+outcome_rates+initial_q", {}, ["The outcome picks the rate", "starts at q0"], ["errors"]),
        ("pst_gainloss_Q", {}, ["softmax(beta × Q)", "HalfNormal(0.2)"], ["temperature"]),
        (
            hq.learner("r0", fixed={"r0": 0.5}, priors={"all": {"sd": "HalfNormal(2)"}}),
            {},
            ["r0 at 0.5", "HalfNormal(2)"],
            ["HalfNormal(1)"],
        ),
        (hq.Learner("q", {"weight": (-3, 3)}, {"last": 0}, step), {}, ["defined by the analyst"], ["Myers"]),
    ],
)
def test_the_methods_follow_the_model(fit, trials, learner, settings, said, unsaid):
    problem = Problem(trials, hq.learner(learner), Settings(**settings))
    text = methods.paragraph(replace(fit, problem=problem), 0.9, None, None, 0)
    assert [words for words in [*said, "90%"] if words not in text] == []
    assert [words for words in unsaid if words in text] == []


def test_the_methods_follow_the_sampler(fit):
    text = methods.paragraph(
        replace(fit, options=replace(fit.options, nuts_sampler="numpyro")), 0.9, None, None, 0
    )
    assert "NumPyro" in text and "Metropolis" not in text and "in nutpie" not in text
    assert any("Phan" in reference for reference in methods.references(text))


@pytest.mark.slow
def test_the_demo_writes_its_report(tmp_path):
    done = CliRunner().invoke(main, ["demo", "--out", str(tmp_path)])
    assert done.exit_code == 0 and str(tmp_path / "report.html") in done.output
    found = Page(tmp_path / "report.html").sections
    assert "Simulated data" in found[""] and "The sampling converged" in found[""]
    assert not any("could not be given" in text for text in found.values())
