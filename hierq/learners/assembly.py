"""Put a learner together from a name, or from a user's own learner, and parts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from hierq.errors import InputError, listing, require_known
from hierq.learners.catalogue import LEARNERS
from hierq.learners.learner import Learner
from hierq.learners.parts import PARTS, Part, Wrapped
from hierq.learners.step import General


def learner(
    name: str | Learner = "r0_split",
    *,
    parts: str | Sequence[str] = (),
    fixed: Mapping[str, float] | None = None,
    tied: Mapping[str, str] | None = None,
    priors: Mapping[str, Mapping[str, Any]] | None = None,
    toward: str | None = None,
) -> Learner:
    """Get a built-in learner, or change one of your own. Print it to see its equations and priors.

    Parameters
    ----------
    name : str or Learner
        A learner's name followed by any parts, such as ``"gain_loss+trace+lapse"``; or a `Learner`.
    parts : str or sequence of str, optional
        Parts to add, such as ``"trace+lapse"``.
    fixed : mapping of str to float, optional
        Parameters to hold at a value.
    tied : mapping of str to str, optional
        Parameters that take another's value, such as ``{"alpha_forgone": "alpha"}``.
    priors : mapping, optional
        Changes to priors, links and bounds; see `Learner.with_priors`.
    toward : str, optional
        The response that ``bias`` and ``pavlovian`` favour: a choice label, or a value of ``side``.

    Returns
    -------
    Learner

    Examples
    --------
    >>> list(learner("q+lapse+initial_q", fixed={"q0": 0.5}).parameters)
    ['alpha', 'temperature', 'lapse']
    """
    if not isinstance(name, str | Learner):
        raise InputError(
            f"The learner must be a name, such as 'gain_loss', or a Learner, not a {type(name).__name__}. "
            "Check the order of the arguments."
        )
    added = (parts if isinstance(parts, str) else "+".join(parts)).strip("+")
    found = name if isinstance(name, Learner) else _built_in(name)
    for part in _part_names(added.split("+")) if added else ():
        if held := [
            n for n in PARTS[part].replaces if n in (*found.fixed, *found.tied, *found.tied.values())
        ]:
            raise InputError(f"'{part}' takes the place of {listing(held)}, so do not fix or tie that.")
    if added and is_built_in(found):
        whole = _built_in(f"{found.name}+{added}")
        kept = {
            n: found.parameters.get(n, p)
            for n, p in whole.parameters.items()
            if n not in {**found.fixed, **found.tied}
        }
        slopes = {n: found.parameters[n] for n in found.slopes}
        found = replace(
            whole,
            parameters=kept | slopes,
            **{n: getattr(found, n) for n in ("fixed", "tied", "slopes", "toward")},
        )
    elif added:
        found = _with_parts(found, found.name, (), _part_names(added.split("+")))
    if toward is not None:
        found = replace(found, toward=str(toward))
    return found.with_priors(priors).tie(tied).fix(fixed)


def is_built_in(found: Learner) -> bool:
    """Whether the learner's name alone gives its start and its step."""
    try:
        named = _built_in(found.name)
    except InputError:
        return False
    return named.step == found.step and named.start == found.start


def _part_names(words: Sequence[str]) -> tuple[str, ...]:
    words = [word.strip() for word in words]
    for word in words:
        require_known(word, PARTS, "part of a learner")
    return tuple(name for name in PARTS if name in words)


def _built_in(name: str) -> Learner:
    base, *parts = name.split("+")
    require_known(base.strip(), LEARNERS, "learner")
    return _assembled(base.strip(), _part_names(parts))


@cache
def _assembled(base: str, names: tuple[str, ...]) -> Learner:
    return _with_parts(LEARNERS[base][0], base, LEARNERS[base][1], names)


def _with_parts(core: Learner, name: str, own: Sequence[Part], names: Sequence[str]) -> Learner:
    parts, parameters = [*own, *(PARTS[name] for name in names)], dict(core.parameters)
    for part in parts:
        if taken := [n for n in part.parameters if n in (*parameters, *core.fixed, *core.tied)]:
            raise InputError(
                f"{name!r} already has the parameter {listing(taken)}. Leave out the part that adds it."
            )
        parameters = {n: p for n, p in parameters.items() if n not in part.replaces} | {**part.parameters}
    rule: Wrapped | General = General(core.start, core.step)
    for part in sorted(parts, key=lambda part: part.stage):
        rule = Wrapped(part, rule)
    return replace(
        core,
        name="+".join([name, *names]),
        parameters=parameters,
        start=rule.start,
        step=rule.step,
        equations=(*core.equations, *(part.equation for part in parts)),
        sources={**core.sources, **{cited: text for part in parts for cited, text in part.sources.items()}},
    )
