"""What more cores and a GPU buy, on simulated cohorts of r0_split with SIZES subjects x 160 trials."""

import time
import timeit
import warnings

import click
import numpy as np

import hierq as hq
from hierq.likelihood.compile.gradient_kernel import likelihood
from hierq.models.problem import Problem, Settings
from hierq.studies import Cohort


def cohort(size):
    return Cohort(size).simulate("r0_split", size)[0]


def timed_fit(trials, **options):
    started = time.perf_counter()
    fit = hq.fit(trials, random_seed=1, progressbar=False, **options)
    return fit, time.perf_counter() - started


@click.group(help=__doc__)
def main():
    warnings.simplefilter("ignore")
    timed_fit(cohort(40), draws=10, tune=10)  # compiles


@main.command()
@click.argument("sizes", nargs=-1, type=int)
@click.option("--cores", "counts", multiple=True, type=int, default=[4, 16])
def cores(sizes, counts):
    """Default fits. The last draw shows that the result does not depend on the cores."""
    for size in sizes:
        trials = cohort(size)
        for count in counts:
            fit, seconds = timed_fit(trials, cores=count)
            last = fit.idata.posterior["alpha_gain_sd"].values.flat[-1]
            found = f"converged {fit.diagnostics.converged}, last draw {last}"
            print(f"{size} subjects, {count} cores: {seconds:.1f} s, {found}", flush=True)


@main.command()
@click.argument("sizes", nargs=-1, type=int)
def gradients(sizes):
    """The model's log density and gradient under JAX, on its default device, beside the kernel's on one core."""
    import jax
    from pymc.sampling.jax import get_jaxified_logp

    jax.config.update("jax_enable_x64", True)
    for size in sizes:
        model, problem = hq.model(trials := cohort(size)), Problem(trials, hq.learner("r0_split"), Settings())
        point = [jax.numpy.asarray(model.initial_point()[v.name]) for v in model.value_vars]
        scan = jax.jit(jax.value_and_grad(get_jaxified_logp(model)))
        kernel, x = likelihood(problem.learner, problem.lanes), np.tile(problem.centre, (size, 1))
        calls = (lambda f=scan, at=point: jax.block_until_ready(f(at)), lambda f=kernel, at=x: f(at))
        theirs, ours = (1000 * min(timeit.repeat(call, number=1, repeat=30)) for call in calls)
        print(
            f"{size} subjects: JAX on {jax.devices()[0].device_kind} {theirs:.2f} ms, kernel {ours:.2f} ms",
            flush=True,
        )


@main.command()
@click.argument("size", type=int)
def numpyro(size):
    """One short chain of NumPyro on JAX's default device, beside a default fit."""
    fits = [
        timed_fit(cohort(size), **o)
        for o in ({}, {"nuts_sampler": "numpyro", "chains": 1, "tune": 300, "draws": 300})
    ]
    for name, (fit, seconds) in zip(("default", "NumPyro"), fits, strict=True):
        print(f"{name}: {seconds:.1f} s, least group ESS {fit.diagnostics.groups['ess_bulk'].min():.0f}")
    ours, theirs = (fit.idata.posterior["coefficient_Normal"] for fit, _ in fits)
    gap = abs(ours.mean(["chain", "draw"]) - theirs.mean(["chain", "draw"])) / ours.std(["chain", "draw"])
    print(f"The group means agree within {float(gap.max()):.2f} sd.")


if __name__ == "__main__":
    main()
