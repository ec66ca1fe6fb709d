"""Prior distributions, described as plain data so that they can be printed and saved."""

import math
import re
from dataclasses import dataclass

from hierq.errors import InputError, require_known

# PyMC's distribution names, each with its arguments in the order that users write them.
REAL_FAMILIES = {
    "Normal": ("mu", "sigma"),
    "StudentT": ("nu", "mu", "sigma"),
    "Cauchy": ("alpha", "beta"),
    "Logistic": ("mu", "s"),
    "Laplace": ("mu", "b"),
}
POSITIVE_FAMILIES = {
    "HalfNormal": ("sigma",),
    "HalfStudentT": ("nu", "sigma"),
    "HalfCauchy": ("beta",),
    "Exponential": ("lam",),
    "Gamma": ("alpha", "beta"),
    "LogNormal": ("mu", "sigma"),
}
FAMILIES = REAL_FAMILIES | POSITIVE_FAMILIES


@dataclass(frozen=True)
class Prior:
    """One prior distribution. Users write it as text, such as ``"Normal(0, 1)"`` or ``"Normal(mu=0, sigma=1)"``."""

    family: str
    values: tuple[float, ...]

    @classmethod
    def parse(cls, text: str | Prior, *, positive: bool) -> Prior:
        """Read a prior for a standard deviation (`positive`) or for a mean."""
        match = re.fullmatch(r"\s*(\w+)\s*\((.*)\)\s*", str(text))
        if not match:
            raise InputError(
                f"Cannot read the prior {text!r}. Write it like 'Normal(0, 1)' or 'HalfNormal(1)'."
            )
        family = match[1]
        if positive:
            require_known(family, POSITIVE_FAMILIES, "prior for a standard deviation")
        else:
            require_known(family, REAL_FAMILIES, "prior for a mean or effect")
        names = FAMILIES[family]
        usage = f"Write {family}({', '.join(names)}), in order or by name, with finite numbers and a positive scale."
        words = [word.rpartition("=") for word in match[2].split(",")]
        given = {key.strip() or name: text for (key, _, text), name in zip(words, names, strict=False)}
        try:
            values = tuple(float(given[name]) for name in names) if len(words) == len(names) else ()
        except KeyError, ValueError:
            values = ()
        location = "alpha" if family == "Cauchy" else "mu"
        if len(values) != len(names) or not all(
            math.isfinite(value) and (value > 0 or name == location)
            for name, value in zip(names, values, strict=True)
        ):
            raise InputError(f"Cannot read the prior {text!r}. {usage}")
        return cls(family, values)

    @property
    def location(self) -> float:
        """The centre of a prior on the real line."""
        return self.values[-2]

    def __str__(self) -> str:
        return f"{self.family}({', '.join(f'{value:.15g}' for value in self.values)})"
