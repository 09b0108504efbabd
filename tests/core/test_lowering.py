"""The core lowers for CUDA and TPU, and asks them for full float32 products."""

import jax
import numpy as np
import pytest

import jhofd
from jhofd._runtime.planning import first_capacity, make_plan, make_search
from jhofd._studies.trials import Default


def published(X, y):
    fit = jhofd.core.greedy_hofd(X, y, basis=jhofd.Splines(4), steps=5, split=30)
    return fit.predict(X), fit.indices(X).S


def default(X, y):
    search = make_search(X.shape[1], order=3)
    plan = make_plan(len(X), np.zeros(X.shape[1], int), search)
    return Default(plan, first_capacity(len(X)))(X, y, jax.device_put(search)).S


@pytest.mark.parametrize("function", [published, default])
def test_lowers_with_full_precision(function):
    shapes = [jax.ShapeDtypeStruct(shape, np.float32) for shape in [(2, 64, 4), (2, 64)]]
    exported = jax.export.export(jax.jit(jax.vmap(function)), platforms=("cuda", "tpu"))(*shapes)
    products = [
        line for line in exported.mlir_module().splitlines() if "stablehlo.dot_general" in line
    ]
    assert products
    assert all("HIGHEST" in line for line in products)
