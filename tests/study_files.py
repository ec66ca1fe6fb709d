"""A small simulated study, and ways to write it, for the tests of reading."""

import numpy as np
import pandas as pd
import pytest

from hierq.errors import InputError
from hierq.trials import read_trials


def study(n_trials=12, subjects=("s1", "s2", "s10"), seed=0):
    """Random choices in the papers' design, as read_trials should return them."""
    rng = np.random.default_rng(seed)
    rows = [
        {
            "subject": subject,
            "group": ["control", "patient"][number % 2],
            "trial": trial + 1,
            "stimulus": f"S{trial % 4 + 1}",
            "choice": str(rng.choice(["A", "B"])),
            "outcome": (25 if trial % 4 < 2 else -25) * int(trial < 4 or rng.integers(2)),
            "rt": round(rng.uniform(0.4, 2), 2),
            "trial_type": "reward" if trial % 4 < 2 else "punishment",
        }
        for number, subject in enumerate(subjects)
        for trial in range(n_trials)
    ]
    return pd.DataFrame(rows)


def changed(table, row, **cells):
    """A copy with some cells of some rows replaced by anything at all."""
    table = table.astype(dict.fromkeys(cells, object))
    for name, value in cells.items():
        table.loc[row, name] = value
    return table


def saved(table, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(path, index=False, **options)
    return path


def assert_same(found, expected):
    if not any(str(name).startswith("hierq_") for name in expected):
        found = found.drop(columns=found.filter(regex="^hierq_").columns)
    pd.testing.assert_frame_equal(found, expected.reset_index(drop=True), check_like=True)


def refusal(data, **options):
    with pytest.raises(InputError) as error:
        read_trials(data, **options)
    return str(error.value)


def q_likelihood(trials, **options):
    """The log likelihood that tests/cases/README.md tabulates."""
    import hierq as hq

    return hq.log_likelihood(trials, "q", {"alpha": 0.3, "temperature": 0.4}, **options).sum()


def by_hand(table, lane=("subject", "stimulus"), scale=25):
    """The same for two options, on rows in order. A row with no outcome teaches nothing."""
    values, total, options = {}, 0.0, table["choice"].dropna().unique()
    for row in table.dropna(subset="choice").to_dict("records"):
        q = values.setdefault(tuple(row[name] for name in lane), dict.fromkeys(options, 0.0))
        total += q[row["choice"]] / 0.4 - np.logaddexp.reduce([value / 0.4 for value in q.values()])
        if pd.notna(row["outcome"]):
            q[row["choice"]] += 0.3 * (row["outcome"] / scale - q[row["choice"]])
    return pytest.approx(total, abs=1e-9)
