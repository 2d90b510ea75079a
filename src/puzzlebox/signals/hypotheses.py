"""What a recorded signal might be, and whether the design can tell."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
import pandas as pd

from puzzlebox.arrays import Floats
from puzzlebox.data import Trials
from puzzlebox.errors import PuzzleboxError, unknown_name
from puzzlebox.signals.quantities import READ_OUTS, forced, numbers_in, onset_error, spans

At = Literal["onset", "outcome"]
Quantities = dict[str, Floats]
Hypotheses = dict[str, Quantities]  # the terms of each, of which the last is the one that is tested

OUTCOME_ERRORS = {"prediction-error": "chosen_value", "state-error": "state_value"}
_FEWEST_WORSE_CHOICES, _LEAST_WORSE_SHARE = 5, 0.02


def candidates_at(at: At, trials: Trials, own: Quantities, model: str) -> Hypotheses:
    """The prediction errors of one fitted value learner, and their rivals."""
    if not set(READ_OUTS.values()) <= set(own):
        raise PuzzleboxError(
            f"The candidates are read from a learner of values, which {model} is not. To test a quantity of its own, "
            f"leave --model out and add --quantity {model}:NAME."
        )
    error = error_at(at, trials, own, "sarsa")
    rivals = {"salience": np.abs(error), "novelty": own["novelty"], "reward": _rewards(at, trials)}
    if at == "onset":
        terms = {name: own[quantity] for name, quantity in READ_OUTS.items()}
        terms["positive-errors"] = np.maximum(error, 0.0)
        return {name: {name: term} for name, term in (terms | rivals).items()}
    found = {name: {"reward": trials.reward, name: own[quantity]} for name, quantity in OUTCOME_ERRORS.items()}
    positive = {"positive-errors reward": trials.reward, "positive-errors": own["chosen_value"]}
    found["positive-errors"] = {name: term * (error > 0) for name, term in positive.items()}
    return found | {name: {name: term} for name, term in rivals.items()}


def error_at(at: At, trials: Trials, own: Quantities, candidate: str) -> Floats:
    """The signed error according to a candidate. For a rival it is the error of the chosen value."""
    if at == "onset":
        return own[onset_error(candidate if candidate in READ_OUTS else "sarsa")]
    return trials.reward - own[OUTCOME_ERRORS.get(candidate, "chosen_value")]


def _rewards(at: At, trials: Trials) -> Floats:
    if at == "outcome":
        return trials.reward
    # All that the trial will bring. One without feedback still has an onset, and stays in.
    episode = np.cumsum(trials.step == 0) - 1
    return np.bincount(episode, np.nan_to_num(trials.reward))[episode]


def named_candidates(
    names: Sequence[str], at: At, trials: Trials, own: Quantities, fitted: Callable[[str], Quantities]
) -> Hypotheses:
    """Each name is `MODEL:QUANTITY`, a quantity of the main model, or else a column of the table."""
    found = {}
    for name in names:
        model, _, quantity = name.rpartition(":")
        source = fitted(model) if model and name not in trials.table else own
        if quantity in source:
            term = source[quantity]
        elif name in trials.table:
            term = numbers_in(trials.table, name)
        else:
            raise unknown_name("quantity", quantity, [*source, *(() if model else map(str, trials.table.columns))])
        found[name] = {"reward": trials.reward, name: term} if at == "outcome" else {name: term}
    return found


def inseparable(trials: Trials, own: Quantities, used: np.ndarray) -> str:
    """Why the three learners predict the same onset errors on these rows, or nothing if they do not."""
    free = used & ~forced(trials)
    if not free.any():
        return "there are no free choices"
    worse = (own["chosen_value"] < own["best_value"])[free].sum()
    # Fitted values are noisy, so they see some worse choices even in a subject that never varies its pick.
    offer = np.zeros((len(trials), 0)) if trials.available is None else trials.available
    situation: list[np.ndarray] = [spans(trials.memory_starts), trials.state, *offer.T]
    counts = pd.Series(trials.choice[free]).groupby([key[free] for key in situation]).value_counts()
    unusual = free.sum() - counts.groupby(level=list(range(len(situation)))).max().sum()
    if (count := min(worse, unusual)) < max(_FEWEST_WORSE_CHOICES, _LEAST_WORSE_SHARE * free.sum()):
        return f"the worse option was taken on {'only ' * bool(count)}{count:,} of {free.sum():,} free choices"
    return ""
