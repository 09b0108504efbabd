"""Plots of results. Each takes an optional matplotlib `ax`, and returns the axes it drew on."""

from ._by_input import sensitivity, shares, waterfall
from ._effects import interaction, main_effect
from ._indices import indices, outputs, pair_matrix
from ._quality import path, predictions
from ._studies import performance, study

__all__ = [
    "indices", "interaction", "main_effect", "outputs", "pair_matrix", "path",
    "performance", "predictions", "sensitivity", "shares", "study", "waterfall",
]  # fmt: skip
