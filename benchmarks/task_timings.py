"""What follows a fit, on each kind of task in `problems.py`. Prints Markdown. FOLDER holds the public data sets."""

import sys
import tempfile
import time
import warnings
from pathlib import Path

from problems import HELD_OUT, TUNED

import hierq as hq

NAMES = ["Maia, Iowa", "two-step", "working memory", "go/no-go parts, present", "forgetting, present"]
NAMES += ["relative, present", "Fontanesi, diffusion"]
CALLS = {
    "`fit_mle`": lambda fit, out: hq.fit_mle(fit.trials, fit.learner),
    "LOO by trial": lambda fit, out: hq.compare({"": fit}, unit="trial"),
    "`predictive_check`": lambda fit, out: hq.predictive_check(fit),
    "`regressors`": lambda fit, out: hq.regressors(fit),
    "`save`, `load`": lambda fit, out: (fit.save(out / "fit.nc"), hq.load(out / "fit.nc")),
    "`report`": lambda fit, out: fit.report(out / "report.html", robustness=False),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| Seconds | Trials |", " | ".join(CALLS), "|\n|---" + "|--:" * (len(CALLS) + 1) + "|")
    for name in NAMES:
        trials, learner, design = (TUNED | HELD_OUT)[name](Path(sys.argv[1]))
        fit, cells = hq.fit(trials, learner, **design, draws=1000, random_seed=1), [f"{len(trials):,}"]
        with tempfile.TemporaryDirectory() as folder:
            for call in CALLS.values():
                started = time.perf_counter()
                call(fit, Path(folder))
                cells.append(f"{time.perf_counter() - started:.1f}")
        print(f"| `{fit.learner.name}` |", " | ".join(cells), "|", flush=True)
