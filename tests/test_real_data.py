import pytest
from click.testing import CliRunner

import hierq as hq
from hierq.cli import main

pytestmark = pytest.mark.realdata


@pytest.mark.parametrize(
    ("file", "learner", "options"),
    [
        ("mccoy2019/off_medication.csv", "gain_loss", ["--by", "group"]),
        ("vrizzi2025/first_visit_partial.csv", "r0_split", []),
    ],
)
def test_default_fits_converge_and_agree_with_the_grid(real_data, tmp_path, file, learner, options):
    line = [
        "fit",
        str(real_data / file),
        "--learner",
        learner,
        *options,
        "--seed",
        "1",
        "--out",
        str(tmp_path),
    ]
    result = CliRunner().invoke(main, line)
    assert result.exit_code == 0, result.output
    fit = hq.load(tmp_path / "fit.nc")
    assert (hq.parity(fit, hq.fit_grid(real_data / file, learner)).parameters["spearman"] > 0.4).all()


def test_mccoys_medication_shifts_lie_in_the_published_intervals(real_data, monkeypatch):
    monkeypatch.setenv("HIERQ_DATA_DIR", str(real_data))
    authors = hq.learner("gain_loss+initial_q+outcome_rates", fixed={"q0": 0.5})
    fit = hq.fit(hq.datasets.mccoy2019(), authors, formula="group + medication", random_seed=1)
    assert fit.diagnostics.converged and len(fit.subjects()) == 69
    shifts = fit.contrast(None, "on", "off", quantity="link").set_index("parameter")["mean"]
    assert -2.57 < shifts["alpha_loss"] < 0.34 and -0.51 < shifts["alpha_gain"] < 0.41
