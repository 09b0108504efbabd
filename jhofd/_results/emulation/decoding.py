"""From standardised inputs back to the user's units and labels."""

import numpy as np

from ..._data.columns import Encoding

# Standardising and undoing it spoils the digits after these, even of a whole number.
DIGITS = 12


def as_given(encoding: Encoding, X: np.ndarray) -> dict[str, np.ndarray]:
    """Columns by name, from rows X (inputs, m). A label that is pooled or unseen is missing."""
    found = {}
    for i, (name, x) in enumerate(zip(encoding.names, X)):
        if i in encoding.levels:
            count = len(encoding.levels[i]) - (i in encoding.pooled) - (i in encoding.gaps)
            labels = np.array([*encoding.levels[i][:count], None, None], object)
            found[name] = labels[x.round().astype(int)]
        else:
            places = DIGITS - int(np.log10(abs(encoding.centre[i]) + abs(encoding.scale[i])))
            found[name] = (encoding.centre[i] + encoding.scale[i] * x.astype(float)).round(places)
    return found
