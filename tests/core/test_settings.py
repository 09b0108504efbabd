"""A user's `Config` and basis reach the default estimator."""

import dataclasses

import jax.numpy as jnp
import numpy as np
import pytest

import jhofd
from jhofd import Config

pytestmark = pytest.mark.usefixtures("unoptimised")


@pytest.fixture
def X(rng):
    return rng.uniform(-1, 1, (150, 3))


def test_a_config_is_a_frozen_value():
    assert {Config(updates=[2, 5]), Config(updates=(2, 5))} == {Config(updates=(2, 5))}
    assert Config(updates=(2, 5)) != Config()
    with pytest.raises(dataclasses.FrozenInstanceError):
        Config().shrinkage = 0.5


@pytest.mark.parametrize(
    "setting",
    [
        {"shortlist": 0},
        {"shortlist": 2.5},
        {"shrinkage": 1.5},
        {"extra_threshold": -1},
        {"tolerance": "small"},
        {"decay_log_prior": (0.0,)},
    ],
    ids=str,
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        Config(**setting)


def test_a_higher_threshold_drops_the_weak_term_and_a_limit_of_rounds_is_noted(X, rng):
    y = 3 * X[:, 0] + 0.8 * X[:, 1] + rng.standard_normal(len(X))
    usual = jhofd.fit(X, y)
    strict = jhofd.fit(X, y, config=Config(extra_threshold=60.0, most_rounds=1))
    assert (usual.terms, strict.terms) == ([(0,), (1,)], [(0,)])
    assert "limit of rounds" in strict.summary()
    assert "limit of rounds" not in usual.summary()


@dataclasses.dataclass(frozen=True)
class LineAndStep:
    def adapt(self, x, weights):
        return weights @ x

    def functions(self, mean, x):
        return jnp.stack([x, (x > mean).astype(x.dtype)])


def test_a_users_basis_is_exact_for_a_function_in_its_span(X, rng):
    def f(new):
        return new[:, 0] + 2 * (new[:, 1] > X[:, 1].mean()) * new[:, 2]

    # Splines would round the step off, and level out beyond the rows.
    new = rng.uniform(-3, 3, (200, 3))
    model = jhofd.fit(X, f(X), basis=LineAndStep())
    np.testing.assert_allclose(model.predict(new), f(new), atol=0.02)
    assert set(model.terms) == {(0,), (1,), (2,), (1, 2)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"config": {"shrinkage": 0.5}}, r"jhofd\.Config"),
        ({"basis": "polynomial"}, r"jhofd\.Polynomial"),
        ({"basis": LineAndStep(), "missing": "keep"}, "cannot take missing values"),
    ],
)
def test_what_is_no_config_or_basis_is_refused(X, options, message):
    with pytest.raises(ValueError, match=message):
        jhofd.fit(np.where(X > 0.9, np.nan, X), X[:, 0], **options)
