"""How a choice depends on the trials just before it."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from puzzlebox.arrays import Flags, Floats, Integers
from puzzlebox.behavior.common import require, totals
from puzzlebox.behavior.episodes import Choices, back, choices_of
from puzzlebox.data.trials import Trials

MOST_OPTIONS_IN_REGRESSION = 8
PRIOR_SD = 10.0  # log odds per typical reward: it keeps a perfectly predictable subject finite, and moves no other
CELLS_AT_ONCE = 500_000


def win_stay(trials: Trials) -> pd.DataFrame:
    """How often each subject repeats a choice, repeats it after a win, and changes it after a loss.

    The trial before is the last one in the same state. Pairs do not cross a miss, a session or a reset of memory. A
    forced trial can be the first of a pair but not the second.
    """
    choices = choices_of(trials)
    could, stayed = choices.repeats(1)
    require(could.any(), "no free choice follows another choice")
    won, lost = (could & back(outcome, 1) for outcome in choices.outcomes)
    return pd.DataFrame(
        {
            "subject": choices.subjects,
            "stay": choices.rate(stayed, could),
            "win_stay": choices.rate(stayed, won),
            "lose_shift": choices.rate(~stayed, lost),
            "n_wins": choices.count(won),
            "n_losses": choices.count(lost),
        }
    )


def two_step_stays(trials: Trials) -> pd.DataFrame:
    """How often each subject repeats the first-step choice, by the last trial's reward and transition.

    Only adjacent complete trials count. Which transitions are common is read from each subject's own frequencies.
    """
    choices = choices_of(trials)
    stayed, kinds = after_transitions(choices)
    tables = [
        pd.DataFrame(
            {
                "subject": choices.subjects,
                "outcome": outcome,
                "transition": transition,
                "stay": choices.rate(stayed, among),
                "n_trials": choices.count(among),
            }
        )
        for (outcome, transition), among in kinds.items()
    ]
    return pd.concat(tables).sort_index(kind="stable", ignore_index=True)


def after_transitions(choices: Choices) -> tuple[Flags, dict[tuple[str, str], Flags]]:
    """Which choices were repeats, and which followed each pairing of outcome and transition."""
    made = choices.choice >= 0
    require(choices.second_state is not None and (choices.steps[made] == 2).all(), "episodes do not have two steps")
    assert choices.second_state is not None
    reached = np.flatnonzero(np.bincount(choices.second_state[made]))
    require(len(choices.options) == len(reached) == 2, "it needs two first options that lead to two second states")
    straight = (choices.choice == 0) == (choices.second_state == reached[0])
    group = choices.subject * len(choices.states) + choices.state
    lead = totals(group, np.where(straight, 1, -1) * made, len(choices.subjects) * len(choices.states))
    # Labs may counterbalance the mapping, so a subject's own trials decide; a near tie goes with everyone else's.
    common = straight == (lead + np.copysign(2.5, lead.sum()) > 0)[group]
    could, stayed = choices.repeats(1)
    return stayed, {
        (outcome, transition): could & back(was_outcome & was_transition, 1)
        for outcome, was_outcome in zip(("win", "loss"), choices.outcomes, strict=True)
        for transition, was_transition in (("common", common), ("rare", ~common))
    }


def history_kernels(trials: Trials, lags: int = 10) -> pd.DataFrame:
    """Each subject's logistic regression of choice on past rewards and past choices, with 95% intervals.

    An option's log odds gain the `reward` weight for each unit that it paid `lag` trials ago, and the `choice` weight
    if it was chosen then. This is our formulation of the regression of Lau and Glimcher (2005), for any number of
    options. Lags stay within one state, and do not cross a session or a reset of memory.
    """
    choices = choices_of(trials)
    require(2 <= len(choices.options) <= MOST_OPTIONS_IN_REGRESSION, "it needs between two and eight options")
    lags = min(lags, int(choices.depth.max()))
    enough = np.flatnonzero(choices.count(choices.free & (choices.depth > 0)) >= 4 * lags)
    require(lags > 0 and len(enough), f"no subject has the {4 * max(lags, 1)} consecutive choices that it needs")
    paid = np.nan_to_num(choices.reward)
    scale = np.abs(paid[paid != 0]).mean() if paid.any() else 1.0
    paid /= scale
    bounds = np.append(choices.subject_starts, len(choices))
    rows = (bounds[subject] + np.flatnonzero(choices.free[bounds[subject] : bounds[subject + 1]]) for subject in enough)
    fits = np.array([_regress(choices, paid, own, lags) for own in rows])
    weight, error = (fits[:, :, : 2 * lags] / np.repeat([scale, 1], lags)).transpose(1, 0, 2).reshape(2, -1)
    keys = [choices.subjects[enough], ["reward", "choice"], range(1, lags + 1)]
    table = pd.MultiIndex.from_product(keys, names=["subject", "kernel", "lag"]).to_frame(index=False)
    return table.assign(weight=weight, lower=weight - 1.96 * error, upper=weight + 1.96 * error)


def _predictors(choices: Choices, paid: Floats, rows: Integers, lags: int) -> NDArray[np.float32]:
    """Options by rows by predictors, for each option after the first and relative to it."""
    lag = np.arange(1, lags + 1)
    earlier = rows[:, None] - lag
    chosen = np.where(choices.depth[rows, None] >= lag, choices.choice[earlier], -1)
    others = np.arange(1, len(choices.options))
    sign = (chosen == others[:, None, None]).astype(np.int8) - (chosen == 0)
    bias = np.broadcast_to(np.eye(len(others))[:, None, :], (len(others), len(rows), len(others)))
    return np.concatenate([sign * paid[earlier], sign, bias], axis=2, dtype=np.float32)


def _regress(choices: Choices, paid: Floats, rows: Integers, lags: int) -> tuple[Floats, Floats]:
    """Weights and standard errors, by Newton's method with step halving."""
    others, size = len(choices.options) - 1, 2 * lags + len(choices.options) - 1
    chunks = np.array_split(rows, 1 + len(rows) * others * size // CELLS_AT_ONCE)
    designs = [_predictors(choices, paid, chunk, lags) for chunk in chunks]

    def evaluate(weights: Floats) -> tuple[float, Floats, Floats]:
        fit, gradient = -weights @ weights / (2 * PRIOR_SD**2), -weights / PRIOR_SD**2
        curvature = np.eye(size) / PRIOR_SD**2
        for chunk, stored in zip(chunks, designs, strict=True):
            design = stored.astype(float)
            logits = np.vstack([np.zeros(len(chunk)), design @ weights])
            if choices.available is not None:
                logits[~choices.available[chunk].T] = -np.inf
            logits -= logits.max(axis=0)
            odds = np.exp(logits)
            chosen = choices.choice[chunk] == np.arange(others + 1)[:, None]
            fit += logits[chosen].sum() - np.log(odds.sum(axis=0)).sum()
            probability = (odds / odds.sum(axis=0))[1:]
            flat, weighted = design.reshape(-1, size), design * probability[:, :, None]
            expected = weighted.sum(axis=0)
            gradient += (chosen[1:] - probability).ravel() @ flat
            curvature += weighted.reshape(-1, size).T @ flat - expected.T @ expected
        return float(fit), gradient, curvature

    weights: Floats = np.zeros(size)
    step: Floats = np.zeros(size)
    curvature: Floats = np.eye(size)
    best = -np.inf
    for _ in range(200):
        fit, gradient, trial_curvature = evaluate(weights + step)
        if fit < best:
            step = step / 2
            continue
        weights, best, curvature = weights + step, fit, trial_curvature
        step = np.linalg.solve(curvature, gradient)
        if step @ gradient < 1e-4:
            return weights + step, np.sqrt(np.diag(np.linalg.inv(curvature)))
    return np.full(size, np.nan), np.full(size, np.nan)
