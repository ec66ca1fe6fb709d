"""Studies run on every kind of task, with the learners made for it."""

import pytensor.tensor as pt
import pytest
import schedules

import hierq as hq
from hierq.studies import Cohort
from hierq.studies.replicate import Case

pytestmark = pytest.mark.filterwarnings("ignore::hierq.ConvergenceWarning")
QUICK = {"draws": 60, "tune": 60, "chains": 2, "cores": 1, "random_seed": 1, "replicates": 1}
MLE = "maximum likelihood"


def recorded(task, learner):
    typical = Cohort(1).population(hq.learner(learner))[0].iloc[0].to_dict()
    return schedules.play(task, learner, typical)


@pytest.mark.parametrize(
    ("task", "learner", "method"),
    [
        (schedules.iowa, "orl", MLE),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                (schedules.selection, "gain_loss", "grid"),
                (schedules.selection, "q+diffusion", MLE),
                (schedules.go_nogo, "q+sensitivity+bias+pavlovian", "grid"),
                (schedules.reversal, "ewa", MLE),
                (schedules.restless, "kalman", MLE),
                (schedules.two_step, "two_step", MLE),
                (schedules.working_memory, "working_memory", MLE),
            ]
        ),
    ],
)
def test_parameters_are_recovered_on_each_task(task, learner, method):
    result = hq.studies.parameter_recovery(learner, Cohort(14, trials=recorded(task, learner)), **QUICK)
    assert result.rows["method"].unique().tolist() == ["hierarchical", method]
    hierarchical = result.table.xs("hierarchical", level="method")
    assert hierarchical["coverage"].mean() > 0.8 and hierarchical["correlation"].max() > 0.5


@pytest.mark.slow
def test_the_other_studies_take_more_options():
    cohort = Cohort(8, trials=recorded(schedules.reversal, "q"))
    two = Cohort(4, trials=cohort.trials.assign(arm=lambda t: t["subject"] % 2), by="arm")
    for result in (
        hq.studies.model_recovery(["q", "ewa"], cohort, criteria=["waic", "bic"], **QUICK),
        hq.studies.power("q", "alpha", 0.2, two, null=False, **QUICK),
        hq.studies.mimicry("q+repeat", "gain_loss", two, **QUICK),
        hq.studies.calibration("q", two, **QUICK),
    ):
        assert not result.counts["failed"] and len(result.table)


def test_workers_get_only_the_columns_that_a_study_reads():
    def step(state, trial, p):
        return {"logit": p.weight * trial.stake + pt.tanh(state.last), "last": 2 * trial.choice - 1}

    trials = recorded(schedules.go_nogo, "q").assign(
        stake=lambda t: t["trial"] % 3, email="a@example.org", arm="a"
    )
    learner = hq.Learner("staked", {"weight": (-1, 1)}, {"last": 0}, step)
    sent = Case.single(None, Cohort(trials=trials, by="arm"), learner).cohort.trials
    assert {"stake", "arm"} <= set(sent) and "email" not in sent


def test_copies_of_a_few_people_play_the_task_that_those_people_had():
    few = schedules.play(schedules.selection, "q", {"alpha": 0.3, "temperature": 0.3})
    trials, _ = Cohort(60, trials=few).simulate("q", 1)
    assert trials.groupby("choice")["outcome"].mean()[["A", "C"]].tolist() == pytest.approx(
        [0.8, 0.7], abs=0.1
    )
