"""Write the simulated cohorts and their true parameters to this folder."""

from pathlib import Path

import hierq as hq
from hierq.output import write_csv

for name in ("trial_order", "ptsd"):
    write_csv(getattr(hq.datasets, name)(), Path(__file__).with_name(f"{name}.csv"), index=False)
    write_csv(hq.datasets.true_parameters(name), Path(__file__).with_name(f"{name}_parameters.csv"))
