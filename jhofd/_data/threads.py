"""Passes over a wide table on the host, in blocks that stay in cache and share the cores."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

BLOCK = 1 << 19


def by_blocks(function: Callable[[slice], np.ndarray], count: int, cost: int) -> np.ndarray:
    """Stack function(rows) over slices of `count` rows, each of which reads `cost` elements."""
    step = max(8, BLOCK // max(1, cost))
    head = function(slice(0, step))
    if count <= step:
        return np.ascontiguousarray(head)
    result = np.empty((count, *head.shape[1:]), head.dtype)
    result[:step] = head

    def fill(start: int) -> None:
        result[start : start + step] = function(slice(start, start + step))

    with ThreadPoolExecutor() as pool:
        list(pool.map(fill, range(step, count, step)))
    return result
