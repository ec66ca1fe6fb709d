"""How to sample."""

from dataclasses import dataclass

from hierq.errors import InputError, require_known, whole_number


@dataclass(frozen=True)
class Options:
    """The arguments of `fit` that concern sampling. See `fit` for their meaning."""

    random_seed: int
    draws: int | None = None
    tune: int | None = None
    chains: int = 4
    cores: int | None = None
    target_accept: float | None = None
    nuts_sampler: str | None = None

    def __post_init__(self) -> None:
        for name, least in (("random_seed", 0), ("draws", 4), ("tune", 1), ("chains", 1), ("cores", 1)):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, whole_number(getattr(self, name), name, least))
        if self.chains == 1 and self.draws is None:
            raise InputError("Convergence cannot be judged from one chain. Use chains=4, or give draws.")
        if self.target_accept is not None and not 0 < self.target_accept < 1:
            raise InputError(f"target_accept must lie between 0 and 1, not {self.target_accept!r}.")
        if self.nuts_sampler is not None:
            require_known(self.nuts_sampler, ["nutpie", "numpyro"], "nuts_sampler")
