"""Rows that depend on each other, as far as the table shows it."""

from collections.abc import Callable, Iterator

import numpy as np

FEWEST_CLUSTERS = 8
# A pattern counts if it links this share of the rows, and so many times more than chance does.
LEAST_LINKED, BEYOND_CHANCE = 0.02, 4
LEAST_IN_DESIGN = 0.25
GLANCED_ROWS, GLANCED_INPUTS = 1 << 15, 16
# A series has neighbouring rows that are this much more alike than rows further apart.
LEAST_MEMORY = 0.3
LAG = 20
# The length of a stretch, in integrated autocorrelation times.
STRETCH = 4

COPIES = "Some rows are copies of others"
REPEATS = "Some input points were run more than once"
DESIGN = "The rows follow a design in which runs share most of their inputs"
RERUNS = "Some input points were run under several settings"
SERIES = "The inputs and the residuals are both serially correlated"


def _marks(X: np.ndarray) -> np.ndarray:
    """A hash of each cell that depends on its column, so that a row's hash is their sum."""
    odd = np.random.default_rng(0).integers(1 << 62, size=(2, len(X), 1), dtype=np.uint64) * 2 + 1
    mixed = (X + 0.0).view(f"u{X.itemsize}").astype(np.uint64) * odd[0]
    return (mixed ^ mixed >> np.uint64(32)) * odd[1]


def _numbered(keys: np.ndarray) -> np.ndarray:
    return np.unique(keys, return_inverse=True)[1]


def same_rows(X: np.ndarray) -> np.ndarray:
    """Number the distinct rows of X (p, n)."""
    return _numbered(_marks(X).sum(0))


def _neighbours(X: np.ndarray) -> np.ndarray:
    """Number the sets of rows that are joined by steps in one input, as in Saltelli's design."""
    marks = _marks(X)
    return _joined([_numbered(key) for key in marks.sum(0) - marks])


def _whole_blocks(X: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Join the two halves of each Saltelli block, which share values but are no neighbours."""
    blocks = _joined([clusters, _numbered(X[0])])
    halves = np.bincount(blocks[np.unique(clusters, return_index=True)[1]])
    # Values that are shared more widely, as a grid's are, say nothing of blocks.
    paired = halves[halves == 2].sum() > (1 - LEAST_IN_DESIGN) * halves.sum()
    return blocks if paired and len(halves) >= FEWEST_CLUSTERS else clusters


def _joined(links: list[np.ndarray]) -> np.ndarray:
    """Number the sets of rows that are joined by having the same number in any of the links."""
    label, before = np.arange(len(links[0])), np.zeros(0, int)
    while not np.array_equal(label, before):
        before = label
        for link in links:
            least = np.full(len(label), len(label))
            np.minimum.at(least, link, label)
            label = least[link]
        label = label[label]
    return _numbered(label)


def _trajectories(X: np.ndarray) -> np.ndarray:
    """Number the runs of rows that each move one more input, as in Morris's design."""
    moved = X[:, 1:] != X[:, :-1]
    which = np.where(moved.sum(0) == 1, moved.argmax(0), -1)
    # A sorted grid moves the same input again and again.
    if (which[1:] == which[:-1])[which[1:] >= 0].sum() > LEAST_LINKED * len(which):
        return np.arange(X.shape[1])
    return np.append(0, (which < 0).cumsum())


def _may_share(X: np.ndarray) -> bool:
    """Rows that differ in at most one input agree on one of any two disjoint sets of inputs."""
    halves = np.array_split(X[: 2 * GLANCED_INPUTS, :GLANCED_ROWS], min(2, len(X)))
    distinct = min(len(np.unique(_marks(half).sum(0))) for half in halves)
    return distinct < (1 - LEAST_LINKED / 2) * halves[0].shape[1]


def _patterns(X: np.ndarray, Y: np.ndarray) -> Iterator[tuple[str, Callable, np.ndarray]]:
    if len(X) > 2:
        yield DESIGN, _neighbours, X
    yield REPEATS, same_rows, X
    yield COPIES, same_rows, np.vstack([X, Y])
    if len(X) > 2:
        yield DESIGN, _trajectories, X


def find_clusters(
    X: np.ndarray, Y: np.ndarray, levels: np.ndarray
) -> tuple[np.ndarray, str] | None:
    """Each row's cluster and the cause, if the rows of X (p, n) and Y (k, n) repeat each other."""
    if not _may_share(X):
        return None
    for cause, number, table in _patterns(X, Y):
        some = table[:, :GLANCED_ROWS]
        glance, n = number(some), some.shape[1]
        count = glance.max() + 1
        least = LEAST_IN_DESIGN if cause == DESIGN else LEAST_LINKED
        if n - count < least * n or np.bincount(glance).max() > n / FEWEST_CLUSTERS:
            continue
        # Inputs of few values meet again by themselves, the more often if they are dependent.
        continuous = 2 * (np.diff(np.sort(some)) > 0).sum(1).max() >= count
        by_chance = n - 1 - number(np.random.default_rng(0).permuted(some, axis=1)).max()
        if n - count < BEYOND_CHANCE * by_chance or not (continuous or number is _trajectories):
            continue
        # If a category names the clusters, the user asks about those very ones.
        if 2 * levels.max() >= count and cause != COPIES:
            continue
        clusters = glance if some.shape == table.shape else number(table)
        order = np.argsort(glance, kind="stable")
        moved = np.diff(some[:, order])[:, np.diff(glance[order]) == 0] != 0
        # A design moves every input about as often, and reruns move only a few.
        moves = moved.sum(1, float)
        if cause == DESIGN and 2 * moves.sum() ** 2 <= (len(X) + 1) * (moves @ moves):
            cause = RERUNS
        for narrower, columns in [(REPEATS, X), (COPIES, np.vstack([X, Y]))]:
            cause = narrower if same_rows(columns).max() == clusters.max() else cause
        if cause == DESIGN and number is _neighbours:
            clusters = _whole_blocks(X, clusters)
        return clusters, cause
    return None


def serial_inputs(X: np.ndarray) -> bool:
    """Whether some input of X (p, n) wanders from row to row, other than by being sorted on.

    Sorting on anything leaves the other inputs a slow trend plus white noise, so that they differ
    as much between neighbours as between rows a little further apart.
    """
    X = np.nan_to_num(X[:, : max(8 * LAG, (GLANCED_ROWS * GLANCED_INPUTS) // len(X))])
    lag, steps = min(LAG, X.shape[1] // FEWEST_CLUSTERS), np.diff(X)
    near, far = (steps**2).mean(1), ((X[:, lag:] - X[:, :-lag]) ** 2).mean(1)
    # The ratio has a standard error of about 1 / sqrt(n), and there are p tries.
    chance = np.sqrt((2 * np.log(len(X)) + 16) / X.shape[1])
    smooth = near < (1 - max(LEAST_MEMORY, chance)) * far
    level = np.ones(steps.shape[1], bool)
    while smooth.any():
        within = steps[:, level]
        keys = ((within >= 0).all(1) | (within <= 0).all(1)) & within.any(1)
        if not keys.any():
            return True
        smooth &= ~keys
        level &= ~steps[keys].any(0)
    return False


def serial_blocks(residual: np.ndarray) -> np.ndarray | None:
    """Number stretches of rows that outlast the residuals' memory, if they have any."""
    n, centred = len(residual), residual - residual.mean()
    covariance = np.fft.irfft(abs(np.fft.rfft(centred, 2 * n)) ** 2)[:n]
    if not covariance[1] > max(LEAST_MEMORY, 3 / np.sqrt(n)) * covariance[0]:
        return None
    # Geyer's initial positive sequence; the centring makes some covariance negative.
    time = 2 * covariance[: (covariance < 0).argmax()].sum() / covariance[0] - 1
    count = max(
        FEWEST_CLUSTERS, 2 ** int(np.log2(n / (STRETCH * time))) if n > STRETCH * time else 0
    )
    return np.arange(n) * count // n
