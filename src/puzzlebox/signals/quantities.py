"""A fitted model's latent variables, as trial-wise regressors."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

import numpy as np
import pandas as pd

from puzzlebox.arrays import Floats, Integers
from puzzlebox.data import Source, Trials, read_trials
from puzzlebox.data.cells import parse_numbers
from puzzlebox.errors import DataError, unknown_name
from puzzlebox.inference.fit_result import Fit
from puzzlebox.inference.fitting import fitted as fit_likelihood
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.options import Fitting, Options
from puzzlebox.models import ModelLike
from puzzlebox.results import Note
from puzzlebox.results.notes import notes_on

# What each kind of learner expects when a trial begins.
READ_OUTS = {"sarsa": "chosen_value", "q-learning": "best_value", "actor-critic": "state_value"}


def regressors(data: Source, *, model: ModelLike = "q-learning", **options: Unpack[Options]) -> pd.DataFrame:
    """Every input row, in the input's order, with a fitted model's latent variables, onset errors and novelty.

    `onset_error_sarsa`, `onset_error_q_learning` and `onset_error_actor_critic` are the chosen, the best and the
    state's value, less its mean over the session, which stands for what is expected between trials. The options are
    those of `fit`, with `map` as the default method.
    """
    fitting = Fitting.of(options, method="map")
    trials = read_trials(fitting.read(data))
    own = quantities_of(fitted := fit_of(fitting.likelihoods([model], trials)[0], trials, fitting), trials)
    for note in notes_on(fitted.notes, "flat"):
        warnings.warn(note, stacklevel=2)
    table = trials.table.rename(columns={name: f"{name}_input" for name in own})
    return trials.in_input_order(table.assign(**own))


def fit_of(likelihood: Likelihood, trials: Trials, fitting: Fitting) -> Fit:
    """The fit to the choices that the regressors come from. Where the choices say nothing, defaults stand in."""
    fitting.refuse_idle_prior()
    fitted = fit_likelihood(likelihood, trials, fitting)
    flat = fitted.estimates.flat
    text = (
        f"The choices of {flat.any(axis=1).sum():,} of {len(flat):,} units say nothing about "
        f"{', '.join(np.array(fitted.names)[flat.any(axis=0)])}, so their regressors rest on default values. "
        "Set your own with --fix."
    )
    notes = (Note(text, "assumed", "flat") if note.topic == "flat" else note for note in fitted.notes)
    return replace(fitted, notes=tuple(notes))


def quantities_of(fitted: Fit, trials: Trials, values: Floats | None = None) -> dict[str, Floats]:
    """What the model adds to each row, in the order in which the trials ran, at its estimates or at other `values`."""
    added = fitted.likelihood.table(fitted.values if values is None else values).iloc[:, trials.table.shape[1] :]
    own = {str(name): column.to_numpy(float) for name, column in added.items()}
    if "chosen_value" in own:  # an instruction leaves one option, however many the table lists
        told = forced(trials) & trials.teaches
        own |= {name: np.where(told, own["chosen_value"], own[name]) for name in READ_OUTS.values() if name in own}
    opening, session = trials.teaches & (trials.step == 0), spans(trials.session_starts)
    for learner, name in READ_OUTS.items():
        if name in own:
            value = pd.Series(np.where(opening, own[name], np.nan))
            own[onset_error(learner)] = (value - value.groupby(session).transform("mean")).to_numpy()
    met = pd.Series(trials.choice).groupby([spans(trials.memory_starts), trials.state, trials.choice]).cumcount()
    return {"novelty": np.where(trials.teaches, (1.0 + met.to_numpy()) ** -0.5, np.nan)} | own


def onset_error(learner: str) -> str:
    """The name of the column with this learner's error at the start of a trial."""
    return f"onset_error_{learner.replace('-', '_')}"


def forced(trials: Trials) -> np.ndarray:
    """The rows on which the subject had no say."""
    marked = trials.table["forced"].to_numpy(bool) if "forced" in trials.table else np.zeros(len(trials), bool)
    return marked | (len(trials.options) == 1 if trials.available is None else trials.available.sum(axis=1) < 2)


def spans(starts: Integers) -> Integers:
    """The number of each row's span, given the spans' first rows and then the number of rows."""
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def column_of(table: pd.DataFrame, name: str) -> pd.Series:
    """A column that the user names."""
    if name not in table:
        raise unknown_name("column", name, map(str, table.columns))
    return table[name]


def numbers_in(table: pd.DataFrame, name: str) -> Floats:
    """A column that must hold numbers, with NaN for its empty cells."""
    values, unreadable = parse_numbers(column_of(table, name))
    if unreadable.any():
        row = table.iloc[int(unreadable.argmax())]
        place = ", ".join(f"{key} {row[key]}" for key in ("subject", "session", "trial", "time") if key in table)
        raise DataError(f"Column {name!r} holds {str(row[name])!r}, which is no finite number, at {place}.")
    if np.isnan(values).all():
        raise DataError(f"Column {name!r} is empty.")
    return values


def several(names: str | Sequence[str] | None) -> list[str]:
    """One name, some or none, as a list without repeats."""
    return [names] if isinstance(names, str) else list(dict.fromkeys(names or ()))
