"""`signal`: which prediction error, if any, is a recorded signal?"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple, Unpack, get_args

import numpy as np
import pandas as pd

from puzzlebox import models
from puzzlebox.arrays import Floats
from puzzlebox.data import Source, Trials, read_trials
from puzzlebox.data.settings import PathLike
from puzzlebox.errors import DataError, PuzzleboxError, unknown_name
from puzzlebox.inference.fit_result import Fit
from puzzlebox.inference.options import Fitting, Options
from puzzlebox.models import ModelLike
from puzzlebox.results import Note
from puzzlebox.results.wording import joined
from puzzlebox.signals.hypotheses import (
    VALUE,
    At,
    Hypotheses,
    candidates_at,
    error_of,
    expectation_at,
    inseparable,
    named_candidates,
)
from puzzlebox.signals.kernels import kernels_of
from puzzlebox.signals.learners import at_other_rates, learning_rates, ranked_learners
from puzzlebox.signals.ordinary import ordinary
from puzzlebox.signals.quantities import READ_OUTS, fit_of, quantities_of, several
from puzzlebox.signals.recordings import HISTORY, TOO_LITTLE, Continuous, PerTrial, channels_in, left_out
from puzzlebox.signals.regression.moments import Moments
from puzzlebox.signals.scores import LEVEL, Designs, Scores, scores_of, standard_errors_across
from puzzlebox.signals.signal_result import Signal
from puzzlebox.signals.traces import bin_edges, table_of
from puzzlebox.signals.units import ERROR, NEGATIVE, asymmetry, coding, reversals, shares
from puzzlebox.signals.windows import errors_at, holds, leading, windows_of


def signal(
    data: Source,
    *,
    recorded: str | Sequence[str],
    at: At = "outcome",
    model: ModelLike | Sequence[ModelLike] = "q-learning",
    quantity: str | Sequence[str] | None = None,
    control: str | Sequence[str] | None = None,
    unit: str | None = None,
    earlier_outcomes: bool = True,
    trace: PathLike | pd.DataFrame | None = None,
    event: str | None = None,
    events: str | Sequence[str] | None = None,
    window: tuple[float, float] = (-0.5, 2.0),
    bin_width: float = 0.1,
    **options: Unpack[Options],
) -> Signal:
    """Fit behaviour, derive each candidate's regressor, and rank the candidates by how well they predict a recording.

    Args:
        data: Anything that `read` accepts.
        recorded: The column with one recorded number per trial, or a column for each recorded unit.
        at: Whether it is the response to the trial's `onset` or to its `outcome`.
        model: The learner that is fitted to the choices. Of several, the one that best predicts the recording serves.
        quantity: Further candidates: `MODEL:QUANTITY`, a quantity of `model`, or a column of the table.
        control: Columns of the trials or of the trace to allow for, such as a reaction time or a reference channel.
        unit: The column that says which unit a row was recorded from, where units were recorded one at a time.
        earlier_outcomes: False says that a number per trial has no tail of earlier outcomes in it, as for spikes.
        trace: A table of samples with `time` in seconds, or an NWB file. `recorded` then names its columns.
        event: For a trace, the column of the trials with the time that lags count from.
        events: Further ones: the trials' columns of times, or the trace's of counts. By default, any such times.
        window: For a trace, the first and last time around the event, in seconds.
        bin_width: For a trace, the seconds that each lag averages over.
        options: Those of `fit`, for `model`, where `map` is the default. `seed` also makes the surrogate sessions.
    """
    fitting, learners = Fitting.of(options, method="map"), models.several(model)
    asked: dict[str, object] = {"recorded": recorded, "at": at, "model": model, "quantity": quantity}
    asked |= {"control": control, "unit": unit, "earlier_outcomes": earlier_outcomes, **fitting.recorded}
    if at not in get_args(At):
        raise unknown_name("moment", at, get_args(At))
    if (trace is None) != (event is None) or (events and trace is None):
        raise PuzzleboxError("--trace and --event go together: the samples, and the column of times to cut them at.")
    if not (names := several(recorded)):
        raise PuzzleboxError("Name the column that was recorded: --recorded COLUMN")
    trials, continuous = read_trials(fitting.read(data)), None
    plain = PerTrial(trials, at, names, np.zeros(0), unit, several(control), earlier_outcomes)
    if trace is None or event is None:
        plain = replace(plain, values=channels_in(trials, names))
    else:
        edges, series = bin_edges(window, bin_width), (*several(events), *plain.control)
        samples = table_of(trace, [*names, *(name for name in series if name not in trials.table)])
        continuous = Continuous.of(samples, plain, event, edges, None if events is None else several(events))
        plain = continuous.plain
        asked |= {"trace": trace, "event": event, "events": events, "window": window, "bin_width": bin_width}

    fitting.refuse_idle_prior()
    fits = {each.model.name: fit_of(each, trials, fitting) for each in fitting.likelihoods(learners, trials)}
    readings = (_read(each, plain, continuous, several(quantity), len(fits)) for each in fits.values())
    fitted, own, terms, designs, expectation, recordings, scores = max(readings, key=lambda each: each.merit(at))
    skipped = left_out(plain, recordings)
    every = scores.table.assign(holds=holds(scores.table, at))
    windows = windows_of(every, at)
    lead = leading(windows, at)
    lag = int(every.loc[every["r_squared"].idxmax(), "lag"] if lead is None else lead["lag"])
    table = every[every["lag"] == lag].reset_index(drop=True)
    table = table.join(
        ordinary(continuous.between(lag, lag + 1, baseline=False) if continuous else plain, terms, designs), on="model"
    )

    # What follows needs one number for each trial: of a trace, the mean over the leading window.
    if continuous:
        plain = continuous.between(*((lag, lag + 1) if lead is None else (lead["first"], lead["last"] + 1)))
    leader = table["model"][table["model"].isin([*READ_OUTS, "prediction-error", "state-error"])].iloc[0]
    expected = terms[designs[leader][-1]]
    error, row = error_of(at, trials, expected), table.set_index("model").loc[leader]
    shown = row["p_value"] < LEVEL if at == "outcome" else row["holds"]  # at the onset it is not tested given reward
    as_error = row["p_value"] < LEVEL or (lead is not None and lead["model"] in errors_at(at))
    rates = at_other_rates(fitted, trials, at) if shown else {}
    further = {"reward": terms["reward"], ERROR: error, NEGATIVE: np.minimum(error, 0.0), **rates}
    further |= {name: expectation_at(at, trials, quantities_of(each, trials), name) for name, each in fits.items()}
    detailed = plain.moments(further)
    bends = asymmetry(detailed, at == "outcome").merge(reversals(plain, further, expected), how="left")

    used = np.zeros(len(trials), bool)
    used[np.concatenate([each.rows for each in recordings])] = True
    limit, units = inseparable(trials, own, used) if at == "onset" else "", coding(scores, designs, at == "outcome")
    table["separable"] = ~table["model"].isin(READ_OUTS) | (not limit)
    tests = [f"{len(designs)} candidates", *([f"{len(continuous.centres)} lags"] if continuous else [])]
    tests += [f"{len(fits)} learners"] * (len(fits) > 1)
    history = ["a sensor's saturation"] if continuous else ["earlier outcomes"] * earlier_outcomes
    weaker = f"{bends['weaker_for_negative'].sum():,} of {len(bends):,}"
    notes = (
        Note(
            f"Used {used.sum():,} of {plain.wanted.sum():,} trials. "
            f"Values are those of {fitted.model}, fitted to the choices.",
            "method",
            "values",
        ),
        *(continuous.notes() if continuous else ()),
        Note(
            f"Drift was removed within each session, and {joined(['switches of choice', *history])} allowed for. "
            f"p_value is corrected for the {joined(tests)}. "
            f"Standard errors are across {standard_errors_across(len(scores.subjects))}.",
            "method",
            "test",
        ),
        *[Note(f"The response to negative errors is weaker in {weaker} recorded units.", "finding", "asymmetry")]
        * bool(shown),
        *skipped,
        *fitted.notes,
    )
    return Signal(
        table=_in_seconds(table, continuous),
        by_subject=pd.DataFrame(scores.by_subject[:, lag].T, pd.Index(scores.subjects, name="subject"), [*designs]),
        asymmetry=bends,
        lags=_in_seconds(every, continuous) if continuous else None,
        inseparable=limit,
        windows=_in_seconds(windows, continuous),
        units=_in_seconds(units, continuous),
        population=shares(units),
        kernels=kernels_of(recordings, continuous, expectation) if continuous else None,
        learners=ranked_learners(detailed, fits, at, fitting.seed) if len(fits) > 1 else None,
        learning_rates=learning_rates(detailed, list(rates), fitted, at) if rates and detailed else None,
        like_a_tail=not as_error and _seems_so_without_history(recordings, designs, leader, at, fitting.seed),
        data=trials,
        options=asked,
        notes=notes,
        models={name: identity for each in fits.values() for name, identity in each.models.items()},
    )


class _Reading(NamedTuple):
    """The recording, as one learner's quantities explain it."""

    fitted: Fit
    own: dict[str, Floats]
    terms: dict[str, Floats]
    designs: Designs
    expectation: str
    recordings: list[Moments]
    scores: Scores

    def merit(self, at: At) -> float:
        """The most that any of its errors adds to reward."""
        table = self.scores.table
        return float(table["beyond_reward"][table["model"].isin(errors_at(at))].max())


def _read(fitted: Fit, plain: PerTrial, trace: Continuous | None, named: Sequence[str], learners: int) -> _Reading:
    own = quantities_of(fitted, plain.trials)
    candidates = _candidates(plain.at, plain.trials, own, fitted, named)
    terms = {name: term for candidate in candidates.values() for name, term in candidate.items()}
    designs = {name: tuple(each) for name, each in candidates.items()}
    expectation = VALUE if VALUE in terms else next(iter(terms))
    if not (recordings := trace.moments(terms, expectation) if trace else plain.moments(terms)):
        raise DataError(f"There is nothing to analyse: every recording has {TOO_LITTLE}.")
    # At the outcome, anything that goes with reward would pass for a response of its own, a bend at zero included.
    scores = scores_of(recordings, designs, plain.at == "outcome", fitted.fitting.seed, learners=learners)
    return _Reading(fitted, own, terms, designs, expectation, recordings, scores)


def _candidates(at: At, trials: Trials, own: Mapping[str, Floats], fitted: Fit, named: Sequence[str]) -> Hypotheses:
    plain = replace(fitted.fitting, fix={}, free=(), bounds={}, prior={}, effect=())
    other = cache(lambda name: quantities_of(fit_of(plain.likelihoods([name], trials)[0], trials, plain), trials))
    found = candidates_at(at, trials, dict(own), fitted.model)
    return found | named_candidates([name for name in named if name not in found], at, trials, dict(own), other)


def _seems_so_without_history(recordings: Sequence[Moments], designs: Designs, name: str, at: At, seed: int) -> bool:
    if HISTORY not in (controls := recordings[0].controls):
        return False
    others = [each for each in controls if each != HISTORY]
    return bool(
        scores_of(recordings, {name: designs[name]}, at == "outcome", seed, others).table["p_value"].item()
        < LEVEL / len(designs)
    )


def _in_seconds(table: pd.DataFrame, trace: Continuous | None) -> pd.DataFrame:
    """With times in place of the lags' numbers or, where there is no trace, without those."""
    if trace is None:
        return table.drop(columns=["lag", "first", "last"], errors="ignore")
    table = table.assign(lag=trace.centres[table["lag"]])
    if "first" not in table:
        return table
    ends = {"start": trace.edges[table.pop("first")].round(9), "stop": trace.edges[table.pop("last") + 1].round(9)}
    return pd.DataFrame(ends).join(table)
