"""From the device's slots and standardised units to a model in the user's columns and units."""

import itertools
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import numpy as np

from .._data.measure import Measure
from .._data.table import Table
from .._results.components import CANCELLING, Bootstrap, Surrogate, Term
from .._results.fitted import BoostingPath
from .._results.model import Model
from .._runtime.driver import Driver, Outcome
from ..core.adaptive.bootstrap import Candidates, Replicate, debiased
from ..core.adaptive.estimator import Estimate
from ..core.adaptive.rounds import Trace
from ..core.arrays import take
from ..core.bases.splines import SmoothBasis
from ..core.dictionary.terms import Atoms
from ..core.expansion import Expansion

BEST_PAIRS = 100


class Units(NamedTuple):
    """An output is its mean plus its scale times the target."""

    mean: float
    scale: float


@dataclass(frozen=True)
class Layout:
    """The user's terms, and the device's slots and atoms behind each.

    A term of an input with exact copies becomes one term for each copy, with an equal share.
    """

    terms: list[Term]
    slot: np.ndarray
    share: np.ndarray
    owner: np.ndarray
    """For each entry, its term."""
    atom: np.ndarray
    columns: np.ndarray
    """(entries, order): the user's columns that the entry's atom multiplies."""

    @staticmethod
    def of(
        table: Table, terms: np.ndarray, atoms: Atoms, used: np.ndarray, rank: np.ndarray
    ) -> "Layout":
        """Lay out the `used` (slots, atoms) coefficients, with slots of high `rank` first."""
        found = []
        for slot in np.flatnonzero(terms[:, 0] >= 0).tolist():
            inputs = [i for i in terms[slot].tolist() if i >= 0]
            copies = list(itertools.product(*(table.sources[i] for i in inputs)))
            found += [
                (-rank[slot] / len(copies), sorted(c), slot, 1 / len(copies), inputs, c)
                for c in copies
            ]
        found.sort(key=lambda item: item[:2])
        slots = np.array([item[2] for item in found], int)
        owner, atom = np.nonzero(used[slots])
        column_of = np.zeros((len(found), terms.shape[1]), int)
        for k, (*_, inputs, columns) in enumerate(found):
            column_of[k] = [*columns, *columns[:1] * (terms.shape[1] - len(inputs))]
        side = (atoms.inputs[atom][:, :, None] == terms[slots[owner]][:, None]).argmax(-1)
        shares = np.array([item[3] for item in found])
        return Layout(
            [tuple(item[1]) for item in found],
            slots,
            shares,
            owner,
            atom,
            column_of[owner[:, None], side],
        )

    @property
    def entries(self) -> tuple[np.ndarray, np.ndarray]:
        """The (slot, atom) of each entry."""
        return self.slot[self.owner].astype(np.int32), self.atom.astype(np.int32)

    def surrogate(
        self,
        table: Table,
        basis: SmoothBasis,
        atoms: Atoms,
        coefficients: np.ndarray,
        offsets: np.ndarray,
        scale: float,
        straight: bool,
    ) -> Surrogate:
        """The components, from the entries' coefficients and the slots' offsets (last axes)."""
        columns = np.array(sorted({i for term in self.terms for i in term}), int)
        dtype = coefficients.dtype
        expansion = Expansion(
            basis=take(basis, table.inputs[columns]),
            inputs=np.searchsorted(columns, self.columns).astype(np.int32),
            index=atoms.index[self.atom],
            owner=self.owner.astype(np.int32),
            coefficients=coefficients * self.share[self.owner].astype(dtype),
            offsets=offsets[..., self.slot] * self.share.astype(dtype),
        )
        if straight:
            main = np.array([len(term) == 1 for term in self.terms])
            expansion = expansion.with_straight_ends(main[self.owner])
        return Surrogate(self.terms, columns, expansion, scale)


def cancels(driver: Driver, fit: Estimate) -> bool:
    """Whether the splines cancel each other. A reference's indices need their ends as they are."""
    own = driver.plan.family is None and not driver.table.rows.reference
    return own and bool(fit.indices.structural.sum() > CANCELLING)


def _reachable(terms: np.ndarray, atoms: Atoms) -> np.ndarray:
    """(slots, atoms): whether an atom belongs to a term or to one within it."""
    factor_held = (atoms.inputs[None, :, :, None] == terms[:, None, None, :]).any(-1)
    return (factor_held | (atoms.index == 0)[None]).all(-1) & (atoms.owner >= 0)[None]


def _user_term(table: Table, inputs: list[int]) -> Term:
    return tuple(sorted(table.sources[i][0] for i in inputs if i >= 0))


def _path(table: Table, traces: list[Trace]) -> BoostingPath:
    path = BoostingPath([], [], [], [])
    for number, trace in enumerate(traces, 1):
        taken = trace.path.step != 0
        path.round.extend([number] * taken.sum())
        path.term.extend(_user_term(table, term) for term in trace.path.atom[taken].tolist())
        path.step.extend(trace.path.step[taken].tolist())
        path.unexplained.extend(trace.path.variance[taken].tolist())
    return path


def _pair_scores(table: Table, traces: list[Trace]) -> list[tuple[Term, float]]:
    if not traces:
        return []
    pairs = np.concatenate([trace.pairs for trace in traces])
    scores = np.concatenate([trace.pair_scores for trace in traces])
    best: dict[Term, float] = {}
    for k in np.argsort(-scores):
        if len(best) == BEST_PAIRS or not scores[k] > 0:
            break
        best.setdefault(_user_term(table, pairs[k].tolist()), float(scores[k]) ** 0.5)
    return list(best.items())


def candidate_layout(table: Table, candidates: Candidates) -> tuple[Layout, Atoms, np.ndarray]:
    """The layout of a bootstrap's terms, the atoms that it refers to, and the slots' indices."""
    terms, pieces, S = jax.device_get((candidates.terms, candidates.pieces, candidates.S))
    atoms = pieces.listed()
    return Layout.of(table, terms, atoms, _reachable(terms, atoms), np.zeros(len(terms))), atoms, S


def assemble_bootstrap(
    driver: Driver,
    fit: Estimate,
    units: Units,
    layout: Layout,
    atoms: Atoms,
    draws: Replicate,
    centre: np.ndarray,
    numbers: np.ndarray,
    seed: int,
) -> Bootstrap:
    """Keep the replicates that succeeded."""
    sound = np.isfinite(draws.S.sum(1) + draws.components.sum(1))
    if sound.sum() < max(2, len(sound) / 2):
        raise ArithmeticError(
            f"{(~sound).sum()} of {len(sound)} bootstrap replicates failed in {draws.S.dtype}: "
            "fit inside `with jax.enable_x64(True)`"
        )
    draws, table = take(draws, sound), driver.table
    return Bootstrap(
        surrogate=layout.surrogate(
            table,
            driver.basis,
            atoms,
            draws.components,
            draws.offsets,
            units.scale,
            cancels(driver, fit),
        ),
        S=debiased(draws.S, centre)[:, layout.slot] * layout.share,
        selected=draws.selected[:, layout.slot],
        variance=draws.variance.astype(float),
        numbers=numbers[sound],
        failed=int((~sound).sum()),
        seed=seed,
        intercepts=units.mean + units.scale * draws.intercept.astype(float),
    )


def assemble(
    driver: Driver, output: int, outcome: Outcome, units: Units, measure: Measure, ties: bool = True
) -> Model:
    """The model of one output, with no bootstrap."""
    fit, table, clusters = outcome.estimate, driver.table, outcome.clusters
    if not np.isfinite(fit.indices.S.sum() + fit.detection_limit):
        raise ArithmeticError(f"the fit failed in {fit.r2.dtype}: try `with jax.enable_x64(True)`")
    layout = Layout.of(table, fit.terms, fit.atoms, fit.components != 0, fit.indices.S)
    active = np.unique(fit.terms[fit.terms >= 0]).tolist()
    return Model(
        target=table.outputs[output],
        encoding=table.encoding,
        surrogate=layout.surrogate(
            table,
            driver.basis,
            fit.atoms,
            fit.components[layout.entries],
            fit.offsets,
            units.scale,
            cancels(driver, fit),
        ),
        intercept=units.mean + units.scale * float(fit.intercept),
        relative_variance=float(fit.variance),
        S=fit.indices.S[layout.slot] * layout.share,
        structural=fit.indices.structural[layout.slot] * layout.share**2,
        r2=float(fit.r2) if units.scale else 0.0,
        rows=replace(table.rows, clusters=0 if clusters is None else int(clusters.max()) + 1),
        constant_inputs=table.constant,
        ties=driver.ties(tuple(active)) if ties else [],
        settled=int(np.asarray(outcome.state.progress.rounds)) < driver.plan.config.most_rounds,
        steps=_path(table, outcome.traces),
        best_pairs=_pair_scores(table, outcome.traces),
        bootstrap=None,
        measure=measure,
        detection_limit=float(fit.detection_limit) if units.scale else 0.0,
    )
