"""The core lowers for CUDA and TPU, and asks them for full float32 products."""

import jax
import numpy as np
import pytest

import jhofd


def published(X, y):
    fit = jhofd.core.greedy_hofd(X, y, basis=jhofd.Splines(4), steps=5, split=30)
    return fit.predict(X), fit.indices(X).S


def default(X, y):
    options = {"clusters": np.arange(len(X)) // 2, "reference": X[::-1], "bootstrap": 2}
    fit = jhofd.core.adaptive_hofd(X, y, order=3, **options)
    return fit.predict(X), fit.indices(X).S, fit.r2, fit.draws


@pytest.mark.parametrize("function", [published, default])
def test_lowers_with_full_precision(function):
    shapes = [jax.ShapeDtypeStruct(shape, np.float32) for shape in [(2, 64, 4), (2, 64)]]
    exported = jax.export.export(jax.jit(jax.vmap(function)), platforms=("cuda", "tpu"))(*shapes)
    products = [
        line for line in exported.mlir_module().splitlines() if "stablehlo.dot_general" in line
    ]
    assert products
    assert all("HIGHEST" in line for line in products)
