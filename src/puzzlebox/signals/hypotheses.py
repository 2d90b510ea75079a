"""What a recorded signal might be, and whether the design can tell."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
import pandas as pd

from puzzlebox.arrays import Floats
from puzzlebox.data import Trials
from puzzlebox.errors import PuzzleboxError, unknown_name
from puzzlebox.signals.quantities import READ_OUTS, forced, numbers_in, spans

At = Literal["onset", "outcome"]
Quantities = dict[str, Floats]
Hypotheses = dict[str, Quantities]  # the terms of each, of which the last is the one that is tested

OUTCOME_ERRORS = ("prediction-error", "state-error", "positive-errors")
VALUE, WITHOUT_EXPECTATION = "value", ("reward", "novelty")
_FEWEST_WORSE_CHOICES, _LEAST_WORSE_SHARE = 5, 0.02


def expectation_at(at: At, trials: Trials, own: Quantities, model: str) -> Floats:
    """What a learner expects: of the outcome once it has chosen, or of the trial when that begins."""
    if at == "outcome" and "prediction_error" in own and "chosen_value" not in own:
        return trials.reward - own["prediction_error"]
    for name in (name for name in ("chosen_value", "state_value") if name in own):
        return own[name]
    wanted = "a prediction_error, " * (at == "outcome")
    raise PuzzleboxError(
        f"{model} notes neither {wanted}a chosen_value nor a state_value, so it has no expectation to look for. "
        f"To test a quantity of its own, leave --model out and add --quantity {model}:NAME."
    )


def candidates_at(at: At, trials: Trials, own: Quantities, model: str) -> Hypotheses:
    """The prediction errors of one fitted learner, and their rivals."""
    expected = expectation_at(at, trials, own, model)
    error = error_of(at, trials, expected)
    rivals = {"salience": np.abs(error), "novelty": own["novelty"], "reward": _rewards(at, trials)}
    if at == "onset":
        terms = {name: own[quantity] for name, quantity in READ_OUTS.items() if quantity in own}
        terms["positive-errors"] = np.maximum(error, 0.0)
        return {name: {name: term} for name, term in (terms | rivals).items()}
    found = {"prediction-error": {"reward": trials.reward, VALUE: expected}}
    if "state_value" in own and "chosen_value" in own:
        found["state-error"] = {"reward": trials.reward, "state-error": own["state_value"]}
    positive = {"positive-errors reward": trials.reward, "positive-errors": expected}
    found["positive-errors"] = {name: term * (error > 0) for name, term in positive.items()}
    return found | {name: {name: term} for name, term in ({VALUE: expected} | rivals).items()}


def error_of(at: At, trials: Trials, expected: Floats) -> Floats:
    """At the onset it is the expectation less its mean over the session, which stands for that between trials."""
    if at == "outcome":
        return trials.reward - expected
    value = pd.Series(np.where(trials.teaches & (trials.step == 0), expected, np.nan))
    return (value - value.groupby(spans(trials.session_starts)).transform("mean")).to_numpy()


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
    if "best_value" not in own:
        return ""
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
