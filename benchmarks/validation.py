"""The long simulation studies behind docs/studies.md.

    python benchmarks/validation.py [STUDY ...] [--folder DIR] [--cores N] [--replicates N] [--seed N]

A rerun into the same folder resumes. The exit status is 1 if a study misses its target.
"""

import argparse
import sys
from pathlib import Path

import hierq as hq
from hierq.studies import Cohort
from hierq.studies.effects import share

CONDITIONS = {"intermixed": 36, "reward-first": 17, "punish-first": 19}
# The population of the simulated cohort hq.datasets.trial_order().
R0_MEANS = {
    "r0_reward": dict(zip(CONDITIONS, (0.35, -0.1, 0.05), strict=True)),
    "r0_punish": dict(zip(CONDITIONS, (-0.35, 0.05, 0.0), strict=True)),
}
SHORT = {"chains": 2, "draws": 500}
# One learning rate, R0 = 0, and a pull towards the response last made to the same stimulus.
PERSEVERATING = hq.learner("q+trace", fixed={"trace_rate": 1})


def calibration(replicates=300, learner="r0_split", cohort=None, **run):
    """Default fits, which go on until they converge."""
    result = hq.studies.calibration(learner, cohort or Cohort((4, 4), 80), replicates=replicates, **run)
    print(result, "\nDraws after thinning:", result.rows["n_draws"].quantile([0, 0.5, 1]).tolist())
    return result.passed and not result.controls["passed"].any()


def calibration_within(replicates=200, **run):
    return calibration(replicates, "gain_loss", Cohort(8, 40, within={"visit": [1, 2]}), **run)


def calibration_correlated(replicates=200, **run):
    return calibration(replicates, "gain_loss", Cohort(8, 80, fitting={"correlated": True}), **run)


def recovery(replicates=4, **run):
    result = hq.studies.parameter_recovery(
        "r0_split", Cohort(CONDITIONS, means=R0_MEANS), replicates=replicates, **run
    )
    rmse, coverage = result.table["rmse"].unstack(), result.table["coverage"].mean()
    ratio = (rmse["hierarchical"] / rmse["grid"]).mean()
    print(f"{result}\nMean coverage {coverage:.3f} (target 0.92 to 0.98); mean RMSE ratio {ratio:.2f} (0.7)")
    return 0.92 <= coverage <= 0.98 and ratio <= 0.7


def false_positives(replicates=200, **run):
    result = hq.studies.power(
        "r0_split", "r0_reward", 0, Cohort((8, 8), 80), replicates=replicates, **SHORT, **run
    )
    rows = result.rows
    rates = share((rows["estimate_low"] > 0) | (rows["estimate_high"] < 0), [rows["method"]], "rate")
    print(f"{result}\n{result.all_parameters['detected'].unstack()}\nOverall (target 0.07):\n{rates}")
    return rates.loc["hierarchical", "rate"] <= 0.07


def power_2015(replicates=80, **run):
    cohort = Cohort({"reward-first": 17, "punish-first": 19})
    print(
        hq.studies.power(
            "r0_split", "r0_reward", 0.3, cohort, null=False, replicates=replicates, **SHORT, **run
        )
    )


def power_2013(replicates=50, **run):
    cohort = Cohort({"control": 39, "ptss": 48}, means={"r0": 0.375}, sds={"r0": 0.7})
    print(hq.studies.power("r0", "r0", 0.3, cohort, null=False, replicates=replicates, **SHORT, **run))


def mimicry(replicates=30, weight=0.5, **run):
    cohort = Cohort(36, means={"trace_weight": weight})
    print(
        hq.studies.mimicry(
            PERSEVERATING, "r0_split", cohort, quantity="mean", replicates=replicates, **SHORT, **run
        )
    )


def mimicry_strong(replicates=12, **run):
    mimicry(replicates, 1.5, **run)


def mimicry_control(replicates=20, **run):
    cohort, fitted = (
        Cohort(36, means={"trace_weight": 0.5}),
        hq.learner("r0_split+trace", fixed={"trace_rate": 1}),
    )
    print(
        hq.studies.mimicry(PERSEVERATING, fitted, cohort, grid=False, replicates=replicates, **SHORT, **run)
    )


STUDIES = {
    study.__name__: study
    for study in (
        calibration,
        calibration_within,
        calibration_correlated,
        recovery,
        false_positives,
        power_2015,
        power_2013,
        mimicry,
        mimicry_strong,
        mimicry_control,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("studies", nargs="*", choices=list(STUDIES))
    parser.add_argument("--folder", type=Path, default="hierq-validation")
    parser.add_argument("--cores", type=int)
    parser.add_argument("--replicates", type=int)
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    more = {"replicates": given.replicates} if given.replicates else {}
    missed = []
    for name in given.studies or STUDIES:
        print(f"\n== {name}", flush=True)
        met = STUDIES[name](random_seed=given.seed, cores=given.cores, folder=given.folder / name, **more)
        if met is not None and not met:
            missed.append(name)
    sys.exit(f"Missed the target: {', '.join(missed)}" if missed else 0)
