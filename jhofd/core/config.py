"""Every setting that changes the default estimator's answer."""

import dataclasses
from dataclasses import dataclass


@dataclass(frozen=True)
class Config:
    """The default estimator's settings. docs/method.md gives their formulas and references.

    Thresholds are on the scale of a squared z-score, which is that of twice a log Bayes factor.
    A prior's strength is its variance over noise / n: above 1, the data outweigh it.

    >>> Config(extra_threshold=6.0).extra_threshold  # asks more of every term
    6.0
    """

    shapes: bool = True
    """Whether a basis holds an exact parabola, or for a skewed input starts with its log."""

    # The search
    shortlist: int = 48
    """Atoms of each order that boosting chooses among in a round, and the steps that it takes."""
    shrinkage: float = 0.9
    """The share of the best atom's coefficient that a boosting step takes."""
    lines: int = 256
    """Straight lines that are always on the shortlist, and are also proposed jointly."""
    joint_lines: bool = True
    """Whether lines are proposed jointly, which a dense signal needs."""
    partners: int = 3
    """Each input's most correlated others, which are tried as contrasts and as stand-ins."""
    long_categories: int = 16
    """The most inputs with many labels whose whole basis is searched at once."""
    kept_pairs: int = 512
    """Pairs that each rule of a screening sweep passes on."""
    anchors: int = 8
    """The strongest inputs, whose pairs are tried with every third input in a screened search."""
    entry_margin: float = 2.0
    """What a boosting step must score beyond its term's threshold."""
    roughness_penalty: float = 3.0
    """A rough atom pays this times the log of its rank, and its first prior decays as fast."""
    opened_frequencies: tuple[float, float] = (2.6, 1.9)
    """How far past a proposed atom, in log frequency, a main effect or an interaction is opened."""
    first_strength: float = 4.0
    """The least strength of the prior with which a term enters."""

    # The refit
    least_strength: float = 0.2
    """An atom whose prior is weaker is left out."""
    levels: tuple[float, float, float] = (-4.0, 27.0, 1.25)
    """The start, end and step of the grid of a term's log strength."""
    decays: tuple[float, ...] = (1.0, 2.5, 4.0, 6.0, 9.0, 14.0, 30.0)
    """The grid of the power of frequency at which a term's prior variance falls."""
    decay_log_prior: tuple[float, ...] = (-2.5, -1.0, 0.0, 0.0, 0.0, 0.0, -1.0)
    sharpness: float = 2.0
    """The power to which the grid's posterior is raised: 1 averages, and infinity maximises."""
    cancelling: bool = True
    """Whether a term's atoms may cancel what larger terms hold of them, whatever its own prior."""
    updates: tuple[int, int] = (3, 10)
    """The fewest and the most updates of the priors in a round."""

    # The choice of terms
    extra_threshold: float = 2.0
    """Added to twice the log prior odds against a term, and the least that any term must reach."""
    strong_evidence: float = 6.0
    """Kass and Raftery's bound, which a choice between a sparse and a dense model must pass."""
    negligible: float = 1e-5
    """A share of the variance too small to matter. Without noise, any misfit is significant."""
    rivalry: float = 0.1
    """The squared posterior correlation at which two terms can replace each other."""
    sandwich: bool = True
    """Whether a term's evidence allows for uneven noise."""
    most_sandwich_ratio: float = 3.0
    """The cap on a sandwich variance over its usual one, where it rests on unvalidated rows."""
    tolerance: float = 0.01
    """The relative change of the noise variance that counts as no progress."""
    most_rounds: int = 100

    # The decomposition
    longest_heads: tuple[int, int] = (16, 24)
    """The most atoms to project on, of a numeric main effect and of a pair."""
    shortest_heads: tuple[int, int] = (1, 1)
    rows_per_head_atom: float = 20.0
    """With fewer, two inputs' rough functions nearly coincide on the sample and nowhere else."""
    head_threshold: float = 5.0
    """The score at which one more atom in a head removes more bias than it adds noise."""

    # The stated error and the intervals
    prior_freedom: float = 0.5
    """The degrees of freedom that learning one term's prior spends."""
    near_miss: float = 0.6
    """The share of its entry threshold at which a term becomes a candidate of the bootstrap."""
    stand_in_threshold: float = 100.0
    """An input stands in for its partner if swapping them would cost less evidence than this."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value, usual = getattr(self, field.name), field.default
            if isinstance(usual, tuple):
                object.__setattr__(self, field.name, tuple(value))
            elif not isinstance(value, int if isinstance(usual, int) else int | float) or value < 0:
                kind = "whole number" if isinstance(usual, int) else "number"
                raise ValueError(f"{field.name} must be a {kind} of at least 0, not {value!r}")
        for name in ("shortlist", "lines", "kept_pairs", "least_strength", "most_rounds"):
            if not getattr(self, name):
                raise ValueError(f"{name} must be above 0")
        if not 0 < self.shrinkage <= 1:
            raise ValueError(f"shrinkage must lie in (0, 1], not {self.shrinkage!r}")
        if len(self.decays) != len(self.decay_log_prior):
            raise ValueError("decay_log_prior needs one value for each of the decays")
