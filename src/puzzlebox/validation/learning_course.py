"""`course`: each animal's parameters as they drift smoothly over trials or sessions.

On the link scale each parameter is a random walk through some knots, and a straight line between them. How far it
walks is estimated from the animal's own data, by their evidence under a Laplace approximation.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, NamedTuple

import numpy as np
import pandas as pd

from puzzlebox.arrays import Floats, Integers
from puzzlebox.core.space import Space
from puzzlebox.effects.exposure import table_for_predictors
from puzzlebox.effects.predictors import Predictor
from puzzlebox.effects.shifting import shifting, shifts_of, used_in_start
from puzzlebox.engine.program import Program
from puzzlebox.errors import PuzzleboxError, unknown_name
from puzzlebox.inference.fit_result import Fit
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.optimize.intervals import Z_95
from puzzlebox.inference.optimize.objective import Posterior
from puzzlebox.inference.units import Units
from puzzlebox.progress import track
from puzzlebox.results import Note, Result
from puzzlebox.validation.drift import session_positions
from puzzlebox.validation.random_walk import RandomWalk

_MOST_NUMBERS_IN_A_SPAN, _MOST_KNOTS_IN_A_SPAN, _ROWS_PER_KNOT = 36, 16, 20
_USUAL_NUMBERS, _MOST_NUMBERS = 1200, 8000  # of one subject: knots x parameters


@dataclass(frozen=True, eq=False, repr=False)
class Course(Result):
    """`table` has each parameter at each knot, with a 95% band. `smoothness` has how far each walks."""

    command = "course"
    file_names: ClassVar = {"table": "course.csv", "smoothness": "smoothness.csv"}
    shown = ("smoothness",)

    table: pd.DataFrame
    smoothness: pd.DataFrame

    @property
    def verdict(self) -> str:
        subjects = self.table["subject"].nunique()
        return (
            f"The course of {', '.join(self.table['parameter'].unique())} in {subjects} subject{'s' * (subjects > 1)}."
        )


class _Knots(NamedTuple):
    """A likelihood whose units are spans, and the matrix that turns a span's knots x parameters into its point."""

    likelihood: Likelihood
    to_point: Floats
    per_span: int


def course(
    fit: Fit, *, over: Literal["trial", "session"] | None = None, order: str | Sequence[str] | None = None
) -> Course:
    """Let every free parameter of a fit drift smoothly, in each subject alone.

    Args:
        fit: Any fit. Its model, data, fixed values and priors are used.
        over: `session` holds the parameters still within each. It is the default if all subjects have 10 or more.
        order: As in `drift`, for `over="session"`.
    """
    whole, record = fit.likelihood, fit.likelihood.record
    whole.require_unchanged()
    sessions = np.diff(np.searchsorted(record.session_starts, record.subject_starts))
    apart = np.isin(record.session_starts, record.memory_starts).all()
    over = over or ("session" if apart and sessions.min() >= 10 else "trial")
    if over not in ("trial", "session"):
        raise unknown_name("over", over, ("trial", "session"))
    if shifts_of(whole.model) or not (whole.space.free and whole.model.smooth):
        raise PuzzleboxError(
            "A course needs a model with free parameters and a gradient, and no effects within sessions."
        )
    whole = whole.but(space=Space(tuple(replace(entry, prior="") for entry in whole.space.entries)))
    knots = _over_sessions(whole) if over == "session" else _over_trials(whole)
    units = knots.likelihood.units
    first, stop = units.starts[units.first[:-1]], units.stops[units.first[1:] - 1]
    rows = first[:, None] + np.linspace(0, 1, knots.per_span) * (stop - 1 - first)[:, None]
    times = session_positions(fit, order)[:, None] if over == "session" else rows
    owner, own = np.searchsorted(record.subject_starts, first, side="right") - 1, Posterior(whole)
    if (np.bincount(owner).max() * knots.to_point.shape[1]) > _MOST_NUMBERS:
        raise PuzzleboxError(
            f"A subject's course can have {_MOST_NUMBERS:,} numbers. Fix parameters, or select sessions."
        )
    tables, walks = [], []
    for subject in track("Following subjects", np.unique(owner).tolist()):
        spans = np.flatnonzero(owner == subject)[np.argsort(times[owner == subject, 0], kind="stable")]
        posterior = Posterior(knots.likelihood.but(units=units.take(spans)))
        at = rows[spans].ravel().round().astype(int)
        opens = np.diff(np.searchsorted(record.session_starts, at, side="right")) != 0
        elapsed = np.diff(times[spans].ravel())
        gaps = {"session": elapsed} if over == "session" else {"trial": elapsed, "session": 1.0 * opens}
        gaps = {name: each for name, each in gaps.items() if each.any()}
        if not gaps:
            raise PuzzleboxError(f"Subject {record.table['subject'].iloc[at[0]]} has only one {over}.")
        walk = RandomWalk(np.array(list(gaps.values())), own.centres[0] / own.unit, own.spread / own.unit)
        middle, spread, steps = walk.fitted(posterior, knots.to_point)
        keys = record.table.iloc[at].reindex(
            columns=["subject", "session", *(n for n in ("trial", "time") if n in record.table)]
        )
        keys = keys.iloc[:, :2] if over == "session" else keys
        values = own.to_values(np.array([middle, middle - Z_95 * spread, middle + Z_95 * spread]))
        for index, name in enumerate(fit.names):
            tables.append(
                keys.assign(
                    parameter=name, **dict(zip(("estimate", "lower", "upper"), values[..., index], strict=True))
                )
            )
            sizes = {f"sd_per_{each}": size * own.unit[index] for each, size in zip(gaps, steps[:, index], strict=True)}
            walks.append(
                {"subject": keys["subject"].iloc[0], "parameter": name, "scale": own.entries[index].link} | sizes
            )
    note = Note(
        f"Parameters follow a random walk over {over}s. The band at each knot is a 95% interval.", "method", "course"
    )
    options = {**fit.options, "over": over, "order": order}
    return Course(
        pd.concat(tables, ignore_index=True),
        pd.DataFrame(walks),
        data=fit.data,
        options=options,
        notes=(note,),
        models=fit.models,
    )


def _over_sessions(whole: Likelihood) -> _Knots:
    return _Knots(whole.but(units=Units.of(whole.record, "session"), by="session"), np.eye(len(whole.space.free)), 1)


def _over_trials(whole: Likelihood) -> _Knots:
    """A span's parameters are those at its first knot, shifted by a tent around each other one."""
    record, space, size = whole.record, whole.space, len(whole.space.free)
    units = Units.between(record, record.memory_starts)
    spans = np.diff(np.searchsorted(record.memory_starts, record.subject_starts)).max()
    most = min(_MOST_KNOTS_IN_A_SPAN, _MOST_NUMBERS_IN_A_SPAN // size, _USUAL_NUMBERS // (size * spans))
    count = int(max(2, min(most, 1 + np.median(units.lengths) // _ROWS_PER_KNOT)))
    tents = _tents(units, count)
    early = used_in_start(whole.model, record.layout, space, space.names)
    predictors = [Predictor(f"knot {knot}", (), tents[:, knot]) for knot in range(1, count)]
    model = shifting(whole.model, space, {name: predictors for name in space.names if name not in early})
    record = model.with_predictors(record, table_for_predictors(record, []), tents[:, 1:])
    known = {entry.name: entry for entry in space.entries}
    shifted = Space(tuple(known.get(e.name, e) for e in Space.of(model, record.layout, record.rewards).entries))
    likelihood = whole.but(
        program=Program.of(model, record, len(shifted.entries)), record=record, space=shifted, units=units
    )
    to_point, unit = np.zeros((len(shifted.free), count, size)), Posterior(whole).unit
    for index, name in enumerate(space.names):
        to_point[shifted.names.index(name), 0, index] = 1
        for knot in range(1, count) if name not in early else ():
            to_point[shifted.names.index(f"{name}:knot {knot}"), [0, knot], index] = -unit[index], unit[index]
    return _Knots(likelihood, to_point.reshape(len(to_point), -1), count)


def _tents(units: Units, count: int) -> Floats:
    """Rows x knots."""
    lengths: Integers = units.lengths
    share = (np.arange(lengths.sum()) - np.repeat(units.starts, lengths)) / np.repeat(
        np.maximum(lengths - 1, 1), lengths
    )
    return np.maximum(1 - np.abs(share[:, None] * (count - 1) - np.arange(count)), 0)
