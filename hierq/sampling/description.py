"""How a fit's draws were made, in words for a methods section."""

import xarray as xr

from hierq.sampling.options import Options

_NUTS = "the No-U-Turn Sampler (Hoffman & Gelman, 2014)"
_GROUP = "a Hamiltonian move of the group-level values"
_SUBJECTS = (
    "a Hamiltonian move and independence Metropolis jumps for each subject, accepted subject by subject"
)
_MOVES = {
    "partial": f"{_GROUP}, which carried the subjects' values along, and then {_SUBJECTS}",
    "none": _SUBJECTS,
    "complete": _GROUP,
}


def describe(options: Options, idata: xr.DataTree) -> str:
    """The sampler, the draws that were kept, and what was done about divergent paths."""
    posterior = idata["posterior"]
    statistics, pooling = idata["sample_stats"], posterior.attrs["pooling"]
    retries = int(statistics["retries"].sum()) if "retries" in statistics else 0
    retried = "were rejected, and the next path drew a new step size"
    if options.nuts_sampler:
        library = {"nutpie": "nutpie", "numpyro": "NumPyro (Phan et al., 2019)"}[options.nuts_sampler]
        words = f"The draws came from {_NUTS} in {library}."
    elif "nutpie_version" in idata.attrs:  # saved by the first release
        jumps = " alternating with subject-level independence Metropolis jumps" * (pooling != "complete")
        words = f"A short run of {_NUTS} in nutpie started the chains; "
        words += f"the draws then came from Hamiltonian moves{jumps}."
        retried = "were retried with smaller steps"
    else:
        words = "The draws came from hierq's own Markov chain, tuned during warm-up. "
        words += f"Each iteration made {_MOVES[pooling]}."
        if pooling == "partial":
            words += " The sds were then moved with the subjects' values held still."
        if posterior.attrs.get("leaps"):
            words += " The slowest group-level values made independence Metropolis jumps too."
    chains = posterior.sizes["chain"]
    words += f" We kept {chains} chain{'s' * (chains > 1)} of {posterior.sizes['draw']:,} draws"
    if (thin := posterior.attrs.get("thin", 1)) > 1:
        words += f" (one iteration in {thin:g})"
    if options.tune is not None:
        words += f", after {options.tune:,} tuning iterations"
    acceptance = f"target acceptance {options.target_accept:g} and " if options.target_accept else ""
    words += f", with {acceptance}random seed {options.random_seed}."
    if retries:
        words += f" Hamiltonian paths that diverged ({retries:,}) {retried}."
    if restarts := int(posterior.attrs.get("restarts", 0)):
        times = "once" if restarts == 1 else f"{restarts} times"
        words += f" After divergences, the draws were discarded and redrawn with smaller steps ({times})."
    if options.draws is None:
        words += " The lengths of warm-up and sampling were set by the convergence criteria, up to a limit."
    return words
