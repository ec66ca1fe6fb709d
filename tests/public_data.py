"""Each public data set, read as a user would. `folder` is the `real_data` fixture."""

import pandas as pd

import hierq as hq


def turi(folder, **options):
    """Selection task with its test phase; 29 people in three conditions."""
    return hq.read_trials(
        folder / "turi2017/both_phases.csv",
        offered=["left", "right"],
        test={"phase": "test"},
        within="condition",
        **options,
    )


def fontanesi(folder, **options):
    """Four options in recurring pairs, new in each block, with both outcomes shown."""
    return hq.read_trials(
        folder / "fontanesi2019/trials.csv",
        columns={"optimal": "correct"},
        offered=["better", "worse"],
        restart="block",
        **{"outcome_scale": 50} | options,
    )


def steingroever(folder, **options):
    """Iowa gambling task. `where={"study": "Maia"}` picks one study."""
    file = folder / "steingroever2015/trials.csv"
    return hq.read_trials(file, options=list("ABCD"), **{"outcome_scale": 100} | options)


def zorowitz(folder, **options):
    """Three options with unsignalled reversals, which `block` marks."""
    raw = pd.read_csv(folder / "zorowitz2023/trials.csv")
    return hq.read_trials(raw.assign(optimal=raw["choice"] == raw["best"]), options=[1, 2, 3], **options)


def collins(folder, **options):
    """Three responses to each of 2 to 6 stimuli, new in each block. The author drops times up to 0.15 s."""
    raw = pd.read_csv(folder / "collins2012/trials.csv")
    raw = raw.assign(
        choice=raw["choice"].where(raw["rt"] > 0.15), optimal=raw["choice"] == raw["correct_action"]
    )
    return hq.read_trials(raw, options=[1, 2, 3], restart="block", **options)


def kool(folder, **options):
    """Two-step task. `where={"included": 1}` keeps those whom the authors kept."""
    raw = pd.read_csv(folder / "kool2016/trials.csv")
    for side, stage in [("side", 1), ("second_side", 2)]:
        choice = raw[f"choice_{stage}"]
        raw[side] = (choice == raw[f"left_{stage}"]).map({True: "left", False: "right"}).where(choice.notna())
    columns = {"choice": "choice_1", "second_state": "state_2", "second_choice": "choice_2", "rt": "rt_1"}
    return hq.read_trials(raw, columns=columns, options=[1, 2], **options)


def bahrami(folder, **options):
    """Restless four-armed bandit. `payoff_1` to `payoff_4` were not shown."""
    file = folder / "bahrami2020/trials.csv"
    return hq.read_trials(file, options=[1, 2, 3, 4], **{"outcome_scale": 100} | options)


def vrizzi(folder, **options):
    """Gain and loss pairs, half with both outcomes shown; two visits of two sessions."""
    return hq.read_trials(
        folder / "vrizzi2025/trials.csv",
        columns={"stimulus": "pair", "trial_type": "valence", "rt": "rt_ms"},
        values={"trial_type": {1: "reward", -1: "punishment"}, "choice": {1: "worse", 2: "better"}},
        within="visit",
        **options,
    )


def mccoy(folder, **options):
    """Selection task, learning phase: patients off medication, and controls."""
    return hq.read_trials(folder / "mccoy2019/off_medication.csv", **options)


READERS = [turi, fontanesi, steingroever, zorowitz, collins, kool, bahrami, vrizzi, mccoy]
