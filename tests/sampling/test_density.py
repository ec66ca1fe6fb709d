"""The default sampler's density is that of the PyMC model, and its moves leave it alone."""

import numpy as np
import pytensor
import pytest
from cohorts import cohort
from hypothesis import given
from hypothesis import strategies as st
from pytensor.compile.mode import Mode
from scipy import stats

import hierq as hq
from hierq.learners.priors import FAMILIES, POSITIVE_FAMILIES, Prior
from hierq.models.draws import Draws
from hierq.models.model import build_model
from hierq.models.posterior import draw_parts, to_datatree
from hierq.models.problem import Problem, Settings
from hierq.sampling import priors, rescaling, shard
from hierq.sampling.acceptance import Member
from hierq.sampling.coordinates import Coordinates
from hierq.sampling.options import Options
from hierq.sampling.warm_up import Sampler

OTHER_PRIORS = {
    "alpha_gain": {"mean": "StudentT(4, 0.2, 0.7)", "sd": "Gamma(3, 5)", "within_sd": "Exponential(3)"},
    "alpha_loss": {"mean": "Laplace(0.1, 0.8)", "sd": "LogNormal(-1, 0.5)", "within_sd": "HalfCauchy(0.3)"},
    "temperature": {"mean": "Logistic(-1, 0.5)", "effect": "Cauchy(0, 0.5)", "sd": "HalfStudentT(3, 0.6)"},
}
HIERARCHIES = {
    "one group": {},
    "own sds": {"by": "group"},
    "shared sd": {"by": "group", "group_sd": False},
    "formula": {"formula": "group + age"},
    "correlated": {"by": "group", "correlated": 1.5},
    "visits": {"within": "half", "carry_over": False},
    "carried over and correlated": {"by": "group", "within": "half", "correlated": True},
    "other priors": {"formula": "age", "within": "half", "priors": OTHER_PRIORS},
    "no pooling": {"pooling": "none", "within": "half", "priors": OTHER_PRIORS},
    "complete pooling": {"pooling": "complete", "by": "group"},
}


def posed(kind, trials):
    settings = dict(HIERARCHIES[kind])
    number = trials["subject"].str[1:].astype(int)
    # The last subject has only one half.
    trials = trials.assign(age=number**2 / 3, half=np.where(trials["trial"] <= 20, "first", "second"))
    trials = trials[(number < number.max()) | (trials["half"] == "first")]
    return Problem(trials, hq.learner("gain_loss", priors=settings.pop("priors", None)), Settings(**settings))


@pytest.fixture(scope="module")
def trials():
    return cohort("gain_loss", 6, 1, n_trials=40)


@pytest.mark.parametrize("kind", HIERARCHIES)
def test_the_density_is_the_pymc_models_with_the_jacobian(kind, trials):
    problem = posed(kind, trials)
    chains = Sampler(problem, Options(1, draws=4, tune=50, chains=3, cores=1), lambda *_: None).chains
    (whole,), model, parts = chains.shards, build_model(problem), draw_parts(problem)
    coordinates = whole.coordinates
    moving = np.arange(coordinates.n_group * coordinates.apart, coordinates.size)
    plain = Mode(linker="py", optimizer="fast_compile")
    log_density = model.compile_fn(model.logp(), mode=plain)

    def free(draw):
        """The model's own unconstrained values."""
        found, stored = {}, Draws(problem, 1, 1)
        stored.put(0, 0, draw[None])
        draw = stored.group[0, 0] if coordinates.apart else draw
        for variable in model.free_RVs:
            value = draw[parts[variable.name]].reshape(
                [len(model.coords[d]) for d in model.named_vars_to_dims[variable.name]]
            )
            found[model.rvs_to_values[variable].name] = forward[variable.name](value)
        return found

    forward = {}
    for variable in model.free_RVs:
        transform, symbol = model.rvs_to_transforms[variable], variable.type()
        moved = transform.forward(symbol, *variable.owner.inputs) if transform else symbol
        forward[variable.name] = pytensor.function([symbol], moved, mode=plain)

    gaps = []
    for point in whole.restate(whole.points):
        # Nudge `plain`, from which both the position and the model's values follow.
        nudged = np.tile(point, (2 * len(moving), 1))
        coordinates.parts(nudged).plain[:, moving] += 1e-6 * np.vstack(
            [np.eye(len(moving)), -np.eye(len(moving))]
        )
        near, here = coordinates.parts(whole.restate(nudged, rescore=True)), coordinates.parts(point)
        theirs = [np.concatenate([*map(np.ravel, free(draw).values())]) for draw in near.draw]
        ours, theirs, value = (
            np.subtract(*np.split(np.array(a), 2)) / 2e-6
            for a in (near.position[:, moving], theirs, near.terms.sum(axis=1))
        )
        assert ours @ here.gradient[moving] == pytest.approx(value, abs=1e-5, rel=1e-5)
        jacobian = np.linalg.slogdet(theirs)[1] - np.linalg.slogdet(ours)[1]
        gaps.append(here.terms.sum() - jacobian - log_density(free(here.draw)))
    assert np.ptp(gaps) < 1e-5


@pytest.fixture
def three_shards(monkeypatch):
    monkeypatch.setattr(shard, "_SHARD_TRIALS", 1)
    monkeypatch.setattr(shard, "_LEAST_SUBJECTS", 2)


@pytest.mark.parametrize("kind", HIERARCHIES)
def test_shards_make_the_same_chain_on_any_cores_and_sum_to_the_whole(kind, trials, three_shards):
    problem = posed(kind, trials)
    one, many = (Sampler(problem, Options(1, 4, 20, 2, cores), lambda *_: None).chains for cores in (1, 5))
    assert len(one.shards) == 3
    for a, b in zip(one.shards, many.shards, strict=True):
        np.testing.assert_array_equal(a.points, b.points)

    # A new shard has no stand-ins, so all of these are in the same coordinates.
    spans = [(slice(0, 6), 1.0), *((each.coordinates.subjects, 1 / 3) for each in one.shards)]
    views, plains = [Coordinates(problem, *span) for span in spans], []
    n_group, rng = views[0].n_group, np.random.default_rng(0)
    for each in one.shards:
        plain = each.coordinates.parts(each.points[0]).plain
        plains.append([plain[each.coordinates.places(layer)] for layer in each.coordinates.layers])
    found = []
    for view, zs in zip(views, [map(np.vstack, zip(*plains, strict=True)), *plains], strict=True):
        start = view.starts(1, rng)
        view.parts(start).plain[:, :n_group] = plain[:n_group]
        for layer, z in zip(view.layers, zs, strict=True):
            view.parts(start[0]).plain[view.places(layer)] = z
        point = view.parts(shard.Shard(view, start, rng).points[0])
        found.append([point.terms.sum(), *point.gradient[:n_group]])
    np.testing.assert_allclose(found[0], np.sum(found[1:], axis=0), atol=1e-9)


@pytest.mark.parametrize(
    ("kind", "sharded"),
    [
        *((kind, False) for kind in HIERARCHIES if kind != "other priors"),
        ("visits", True),
    ],
)
def test_the_moves_keep_the_prior_when_the_data_say_nothing(kind, sharded, trials, request, monkeypatch):
    """First trials have a constant likelihood. A stand-in that is wrong on purpose must change nothing."""
    if sharded:
        request.getfixturevalue("three_shards")
    problem = posed(kind, trials[trials["trial"].isin([1, 21])].assign(stimulus=lambda t: t["trial"]))
    sampler = Sampler(problem, Options(1, draws=4, chains=2, cores=1), lambda *_: None)
    sampler._learn(slow=True)
    chains = sampler.chains
    assert bool(chains.leaps.number) == problem.pooled and (len(chains.shards) > 1) == sharded
    for each in chains.shards:
        for layer in each.coordinates.layers:
            layer.pull[:] = 0.5
            layer.precision[:] = (0.3 + 0.5 * np.eye(3))[..., None]
            layer.total[:] = layer.precision[..., :1] * np.bincount(layer.block_of_unit)
    monkeypatch.setattr(sampler, "_learn", lambda slow: None)
    sampler.draw(draws := Draws(problem, 2, 1500), 3)
    posterior = to_datatree(draws).posterior
    wanted = {
        "coefficient_Normal": stats.norm(),
        "coefficient_StudentT": stats.t(4, 0.2, 0.7),
        "temperature_sd": stats.halfnorm(),
        "alpha_gain_within_sd": stats.halfnorm(scale=0.5),
        "subject_z": stats.norm(),
        "unit_z": stats.norm(),
        "correlation": stats.beta(*[problem.settings.correlated + 0.5] * 2, -1, 2),
    }
    for name in wanted.keys() & set(posterior):
        assert (
            stats.kstest(posterior[name].values.reshape(3000, -1)[:, 0], wanted[name].cdf).statistic < 0.045
        ), name


@pytest.mark.parametrize("kind", ["own sds", "correlated", "carried over and correlated"])
def test_the_move_of_the_sds_holds_values_still_and_keeps_their_conditional(kind, trials, monkeypatch):
    """Run as plain Python, against quadrature of the first sd given everything else."""
    problem = posed(kind, trials)
    (whole,) = Sampler(problem, Options(1, 4, 50, 2, 1), lambda *_: None).chains.shards
    coordinates, points = whole.coordinates, whole.restate(whole.points[:1])
    for name in ("_factor", "_directions", "_scale", "pooled", "log_prior", "sd_coordinate"):
        monkeypatch.setattr(rescaling, name, getattr(rescaling, name).py_func)
    before, parts, rng = (
        coordinates.parts(points[0]).draw.copy(),
        draw_parts(problem),
        np.random.default_rng(0),
    )
    sds, member = coordinates.density.subjects.sds, Member(0, 1.0, np.zeros(0), np.zeros(0), 0)
    drawn = []
    for _ in range(1500):
        rescaling.rescale.py_func(coordinates.density, coordinates.parts(points[0]), member, 0, rng)
        points = whole.restate(points)
        drawn.append(coordinates.parts(points[0]).draw[sds[0, 0]])
    after = coordinates.parts(points[0]).draw
    np.testing.assert_allclose(after[parts["latent"]], before[parts["latent"]], atol=1e-8)

    root = before[parts["cholesky"]].reshape(3, 3) if "cholesky" in parts else np.eye(3)
    effects = before[parts["subject_z"]].reshape(-1, 3)[sds[0] == sds[0, 0]]
    grid = np.geomspace(1e-4, 6, 4000)
    scaled = effects * np.column_stack([before[sds[0, 0]] / grid, np.ones((len(grid), 2))])[:, None]
    log_density = stats.multivariate_normal(cov=root @ root.T).logpdf(scaled).sum(axis=1)
    weights = np.exp(log_density + stats.halfnorm.logpdf(grid) - (len(effects) - 1) * np.log(grid))
    cdf = weights.cumsum() / weights.sum()
    assert stats.kstest(drawn, lambda sd: np.interp(sd, grid, cdf)).statistic < 0.06


@given(
    st.sampled_from(list(FAMILIES)), st.lists(st.floats(0.3, 4), min_size=3, max_size=3), st.floats(0.05, 5)
)
def test_each_priors_slope_is_its_derivative(family, arguments, value):
    row = priors.rows([Prior(family, tuple(arguments[: len(FAMILIES[family])]))])[0]
    value = value if family in POSITIVE_FAMILIES else 2.501 - value
    (high, _), (_, slope), (low, _) = (
        priors.log_prior.py_func(row, value + step) for step in (1e-7, 0, -1e-7)
    )
    assert slope == pytest.approx((high - low) / 2e-7, rel=1e-4, abs=1e-4) or abs(value - row[1]) < 1e-6
