"""Test problems: a sampler of dependent inputs, a function and, where known, exact indices.

>>> from jhofd import problems
>>> problem = problems.ishigami(correlation=0.5)
>>> X, y = problem.sample(0, 500)
>>> X.shape, y.shape, list(problem.indices)
((500, 3), (500,), [(0,), (1,), (2,), (0, 2)])
"""

from .analytic import g_sobol, ishigami, li_rabitz, linear_gaussian, product_gaussian, sparse
from .engineering import beam, borehole, flood, piston, wing_weight
from .problem import Problem

__all__ = [
    "Problem", "beam", "borehole", "flood", "g_sobol", "ishigami", "li_rabitz", "linear_gaussian",
    "piston", "product_gaussian", "sparse", "wing_weight",
]  # fmt: skip
