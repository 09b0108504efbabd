"""Plots of results. Each takes an optional matplotlib `ax`, and returns the axes it drew on."""

from ._effects import interaction, main_effect
from ._indices import indices, outputs, pair_matrix, study
from ._quality import path, predictions

__all__ = [
    "indices", "interaction", "main_effect", "outputs",
    "pair_matrix", "path", "predictions", "study",
]  # fmt: skip
