"""One call of `fit`: its table and options, and the models of any targets on them."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._data.measure import Measure
from .._data.table import Table
from .._results.components import Bootstrap
from .._results.emulation.decoding import as_given
from .._results.model import Model
from .._runtime.bootstrap import run_bootstrap
from .._runtime.driver import Driver, Outcome, Settings
from .._runtime.integrals.copula import Copula
from ..core.adaptive.planning import Pair
from ..core.adaptive.preparation import standardise_outputs
from ..core.bases.splines import sketch
from .assembly import Units, assemble, assemble_bootstrap, candidate_layout

# Noise-free values are fitted as if they had this share of the output's noise, or more. Finer
# detail would take many atoms, and be the surrogate's own error.
RESOLVED_NOISE = 1 / 16


@dataclass(frozen=True)
class Job:
    """What the stages of a fit share."""

    table: Table
    settings: Settings
    measure: Measure
    law: Any
    """The `Law` that the measure was drawn from, or None."""
    seed: int
    bootstrap: int = 0
    on_replicates: Callable[[int], object] = int

    def with_bootstrap(self, replicates: int, on_replicates: Callable[[int], object]) -> "Job":
        """The same job with a bootstrap, on the arrays that are already on the device."""
        job = replace(self, bootstrap=replicates, on_replicates=on_replicates)
        vars(job).update(vars(self) | vars(job))
        return job

    @cached_property
    def driver(self) -> Driver:
        """The table on the device."""
        return Driver(
            self.table, self.settings, self.measure if self.measure.is_reference else None
        )

    @cached_property
    def declared(self) -> tuple[Copula, list[str]]:
        """The law of the standardised inputs, and the ways in which the runs differ from it."""
        table = self.table
        runs = as_given(table.encoding, table.X[table.inputs] * (table.inputs >= 0)[:, None])
        return self.law.tabulated(table.encoding), self.law.mismatches(runs)

    def _on_measure(self, columns: np.ndarray | None) -> Driver:
        """The measure's rows on the device, with only the inputs behind these columns."""
        table, settings, measure = self.table, self.settings, self.measure
        kept = (
            np.arange(len(table.X))
            if columns is None or not len(columns)
            else np.unique(table.inputs[columns])
        )
        X, place = measure.X[kept], {i: k for k, i in enumerate(kept.tolist())}

        def moved(pairs: Collection[Pair]) -> set[Pair]:
            return {(place[i], place[j]) for i, j in pairs if i in place and j in place}

        rows = replace(
            table,
            X=X,
            sketches=np.nan_to_num(sketch(np.sort(X))),
            sources=[table.sources[i] for i in kept],
            Y=measure.weights[None],
            weights=measure.weights,
            clusters=None,
        )
        pairs = None if settings.pairs is None else moved(settings.pairs)
        return Driver(rows, settings._replace(pairs=pairs, excluded=moved(settings.excluded)), None)

    def units(self, output: int, outcome: Outcome) -> Units:
        """What turns the target back into the output, or into its value on the link's scale."""
        if outcome.target.link:
            return Units(*outcome.calibration)
        return Units(float(self.table.y_mean[output]), float(self.table.y_scale[output]))

    def model(self, output: int, outcome: Outcome) -> Model:
        """The model of an output's fit, with no intervals."""
        measure = self.measure
        if not measure.is_reference:
            measure = replace(measure, clusters=outcome.clusters)
        return assemble(self.driver, output, outcome, self.units(output, outcome), measure)

    def resample(self, output: int, outcome: Outcome) -> Bootstrap:
        """The bootstrap of an output's fit."""
        return self._resample(
            self.driver, outcome, self.units(output, outcome), np.arange(self.bootstrap)
        )

    def transformed(self, output: int, values: np.ndarray) -> tuple[Model, Outcome]:
        """The model of a transform of an output, which has these `values` on the table's rows."""
        driver, weights = self.driver, self.table.weights.astype(float)
        (y,), (mean,), (scale,) = standardise_outputs(values[None], weights)
        units, outcome = Units(float(mean), float(scale)), driver.fit(driver.target(y))
        model = assemble(driver, output, outcome, units, self.measure, ties=False)
        if self.bootstrap:
            drawn = self._resample(driver, outcome, units, np.arange(self.bootstrap))
            model = replace(model, bootstrap=drawn)
        return model, outcome

    def _resample(
        self, driver: Driver, outcome: Outcome, units: Units, numbers: np.ndarray, *drawn: Any
    ) -> Bootstrap:
        candidates = driver.candidates(outcome)
        layout, atoms, centre = candidate_layout(driver.table, candidates)
        draws = run_bootstrap(
            driver,
            outcome.target,
            candidates,
            layout.entries,
            numbers,
            self.seed,
            self.on_replicates,
            *drawn,
        )
        return assemble_bootstrap(
            driver, outcome.estimate, units, layout, atoms, draws, centre, numbers, self.seed
        )

    def decompose(
        self,
        model: Model,
        values: np.ndarray,
        noise: float = 0.0,
        draws: np.ndarray | None = None,
        numbers: np.ndarray | None = None,
        columns: np.ndarray | None = None,
    ) -> Model:
        """`model`, with the components and indices of a surrogate's `values` on the measure's rows.

        The output's variance is theirs plus `noise`. Their `draws`, (replicates, rows), give a
        bootstrap, whose replicates have these `numbers`. The values depend only on `columns`.
        """
        driver, measure = self._on_measure(columns), self.measure
        (y,), (mean,), (scale,) = standardise_outputs(
            np.asarray(values, float)[None], measure.weights.astype(float)
        )
        units = Units(float(mean), float(scale or np.sqrt(noise)))
        beyond = noise / units.scale**2 if units.scale else 0
        least = max(
            RESOLVED_NOISE * beyond,
            self.settings.config.negligible / 10 / (measure.weights @ measure.weights),
        )
        outcome = driver.fit(driver.target(y, noise=beyond, least=least))
        found, drawn = assemble(driver, 0, outcome, units, measure, ties=False), None
        if draws is not None:
            outcome = replace(outcome, clusters=model.measure.clusters if model.measure else None)
            numbers = np.arange(len(draws)) if numbers is None else numbers
            draws = (draws - units.mean) / (units.scale or 1)
            drawn = self._resample(driver, outcome, units, numbers, draws, float(not measure.exact))
        kept = ("surrogate", "intercept", "relative_variance", "S", "structural")
        return replace(model, bootstrap=drawn, **{name: getattr(found, name) for name in kept})
