"""What giving each group its own sd buys and costs, against one shared sd, on the same simulated cohorts.

`unequal`: 30 similar controls and 8 varied patients with equal medians, so every contrast is null.
`equal`: the 2013 design, with equal spreads and a difference of 0.3 in mean R0.
The exit status is 1 if over 8% of null contrasts exclude zero, or power falls by over 5 points.
"""

import sys
import warnings

import click
import pandas as pd

import hierq as hq
from hierq.studies import Cohort
from hierq.studies.effects import share

SDS = {"control": 0.2, "patient": 1.0}
MEDIANS = {"alpha_gain": 0.3, "alpha_loss": 0.25, "temperature": 0.3}


def excluding_zero(learner, cohort, cohorts, draws):
    rows = []
    for seed in range(cohorts):
        trials, _ = cohort.simulate(learner, seed)
        for sd, group_sd in (("own", None), ("shared", False)):
            sampling = {"chains": 2, "draws": draws, "cores": 1, "random_seed": seed, "progressbar": False}
            fit = hq.fit(trials, learner, by="group", group_sd=group_sd, **sampling)
            rows += [fit.contrast(quantity=quantity).assign(sd=sd) for quantity in ("median", "mean")]
    table = pd.concat(rows, ignore_index=True)
    return table.assign(found=(table["hdi_low"] > 0) | (table["hdi_high"] < 0))


def unequal(cohorts, draws):
    parameters = hq.learner("gain_loss").parameters
    means = {
        name: {group: float(p.natural_mean(p.linked(MEDIANS[name]), sd)) for group, sd in SDS.items()}
        for name, p in parameters.items()
    }
    cohort = Cohort({"control": 30, "patient": 8}, means=means, sds=dict.fromkeys(parameters, SDS))
    table = excluding_zero("gain_loss", cohort, cohorts, draws).query("quantity == 'median'")
    overall = share(table["found"], [table["sd"]], "false")
    print(
        share(table["found"], [table["sd"], table["parameter"]], "false").round(3), overall.round(3), sep="\n"
    )
    return overall.loc["own", "false"] <= 0.08


def equal(cohorts, draws):
    cohort = Cohort(
        {"control": 39, "ptss": 48}, means={"r0": {"control": 0.525, "ptss": 0.225}}, sds={"r0": 0.7}
    )
    table = excluding_zero("r0", cohort, cohorts, draws).query("parameter == 'r0'")
    power = share(table["found"], [table["quantity"], table["sd"]], "power")
    print(power.round(3))
    return (power["power"].xs("shared", level="sd") - power["power"].xs("own", level="sd")).max() <= 0.05


@click.command()
@click.argument("studies", nargs=-1, type=click.Choice(["unequal", "equal"]))
@click.option("--cohorts", default=200)
@click.option("--draws", default=500, help="In each of two chains.")
def main(studies, cohorts, draws):
    warnings.simplefilter("ignore")
    met = [study(cohorts, draws) for study in (unequal, equal) if not studies or study.__name__ in studies]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
