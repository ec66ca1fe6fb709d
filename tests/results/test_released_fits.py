"""Fits saved by version 0.1.0, with the tables that it gave for them. Never write the archive again."""

import json
import zipfile
from pathlib import Path

import pandas as pd
import pytest

import hierq as hq
from hierq.report import methods

pytestmark = pytest.mark.filterwarnings("ignore::hierq.ConvergenceWarning")

ARCHIVE = zipfile.ZipFile(Path(__file__).parents[1] / "saved" / "format-1.zip")
TABLES = {
    "summary": lambda fit: fit.summary().rename(columns=lambda name: name.removeprefix("between_")),
    "subjects": hq.Fit.subjects,
    "contrast": hq.Fit.contrast,
    "priors": lambda fit: fit.priors,
    "reliability": hq.Fit.reliability,
    "correlations": hq.Fit.correlations,
    "slope": lambda fit: fit.slope("temperature", "age", at="x"),
    "diagnostics": lambda fit: fit.diagnostics.groups,
    "p_choice": lambda fit: hq.regressors(fit)[["p_choice"]],
}


@pytest.mark.parametrize("kind", [name[:-3] for name in ARCHIVE.namelist() if name.endswith(".nc")])
def test_a_released_fit_has_the_same_tables_and_likelihood_and_keeps_them_when_saved_again(kind, tmp_path):
    opened = hq.load(ARCHIVE.extract(f"{kind}.nc", tmp_path))
    again = hq.load(opened.save(tmp_path / "again.nc"))
    for title, columns in json.loads(ARCHIVE.read(f"{kind}.json")).items():
        wanted = pd.DataFrame(columns)
        if title == "contrast":
            # An effect size used to be able to point against its contrast.
            against = wanted["mean"] * wanted["effect_size"] < 0
        for fit in (opened, again):
            found = TABLES[title](fit)
            found = found.reset_index(drop=not any(found.index.names))[wanted.columns]
            if title == "contrast":
                assert (found["effect_size"] * found["mean"] > 0)[against].all()
                found.loc[against, "effect_size"] = wanted["effect_size"]
            pd.testing.assert_frame_equal(found, wanted, check_dtype=False, rtol=1e-9, atol=1e-11, obj=title)
    assert list(methods.section(opened, 0.95)) == list(methods.section(again, 0.95))
