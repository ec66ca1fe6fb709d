"""Simulation studies: recovery, calibration, power and mimicry, on one runner."""

from hierq.studies.calibrating import Calibration, calibration
from hierq.studies.cohort import Cohort
from hierq.studies.mimicking import Mimicry, mimicry
from hierq.studies.models import ModelRecovery, model_recovery
from hierq.studies.powering import Power, power
from hierq.studies.recovery import ParameterRecovery, parameter_recovery
from hierq.studies.runner import Runner, Study
from hierq.studies.sizing import SampleSize, sample_size

__all__ = [
    "Calibration",
    "Cohort",
    "Mimicry",
    "ModelRecovery",
    "ParameterRecovery",
    "Power",
    "Runner",
    "SampleSize",
    "Study",
    "calibration",
    "mimicry",
    "model_recovery",
    "parameter_recovery",
    "power",
    "sample_size",
]
