"""What was chosen, and how that changed with practice and after reversals."""

import numpy as np
import pandas as pd

from puzzlebox.arrays import Floats, Integers
from puzzlebox.behavior.common import changes, mean_over_subjects, numbering, ratio, require, shares_of
from puzzlebox.behavior.episodes import Choices, choices_of
from puzzlebox.behavior.matching import MOST_OPTIONS, choice_counts
from puzzlebox.data.trials import Trials


def choice_shares(trials: Trials) -> pd.DataFrame:
    """Each subject's free choices of each option, and the mean reward that they brought, in each state."""
    choices = choices_of(trials)
    free = choices.free
    require(free.any(), "there is no free choice")
    shape = (len(choices.subjects), len(choices.states), len(choices.options))
    cell = np.ravel_multi_index((choices.subject[free], choices.state[free], choices.choice[free]), shape)
    cells = pd.Series(choices.reward[free]).groupby(cell).agg(["size", "mean"])
    # An option that a subject never chose keeps its row, or the mean share over subjects would be too high.
    places = np.unique(cells.index // shape[2])
    cells = cells.reindex((places[:, None] * shape[2] + np.arange(shape[2])).ravel())
    subject, state, option = np.unravel_index(cells.index, shape)
    counts = cells["size"].fillna(0).to_numpy(dtype=int)
    table = pd.DataFrame(
        {
            "subject": choices.subjects[subject],
            "state": np.take(choices.states, state),
            "option": np.take(choices.options, option),
            "n_choices": counts,
            "share": shares_of(counts.reshape(-1, shape[2])).ravel(),
            "mean_reward": cells["mean"].to_numpy(),
        }
    )
    return table if len(choices.first_states) > 1 else table.drop(columns="state")


def learning_curve(trials: Trials, points: int = 50) -> pd.DataFrame:
    """Shares of choice, best choices, reward and steps per episode against trials since memory was reset.

    Trials are counted within each state, and binned to give at most `points` points, each named by its first `trial`.
    Each is a mean over subjects.
    """
    choices = choices_of(trials)
    free = choices.free
    require(free.any(), "there is no free choice")
    require(choices.depth.max() > 0, "no state is met twice")
    width = -(-(choices.depth.max() + 1) // points)
    opens = changes(choices.history) | (choices.depth % width == 0)
    piece, starts = numbering(opens), np.flatnonzero(opens)

    def total(values: np.ndarray) -> Floats:
        return np.add.reduceat(values, starts, dtype=float)

    paid = free & ~np.isnan(choices.reward)
    fractions = {"reward": (total(np.where(paid, choices.reward, 0)), total(paid))}
    if len(choices.options) <= MOST_OPTIONS:
        counts = choice_counts(choices, piece)[0]
        fractions |= {f"share_{name}": (counts[:, index], total(free)) for index, name in enumerate(choices.options)}
    if choices.best is not None:
        fractions["best_share"] = total(free & (choices.choice == choices.best)), total(free & (choices.best >= 0))
    if choices.steps.max() > 2:
        fractions["steps"] = total(choices.steps * free), total(free)

    keys = {"state": choices.state[starts], "trial": choices.depth[starts] + 1, "subject": choices.subject[starts]}
    sums = pd.DataFrame(np.column_stack([part for pair in fractions.values() for part in pair]))
    sums = sums.groupby([pd.Series(values, name=name) for name, values in keys.items()]).sum()
    values = pd.DataFrame(ratio(sums.iloc[:, ::2], sums.iloc[:, 1::2]), sums.index, list(fractions))
    curves = [mean_over_subjects(values[name].reset_index(name="value"), ["state", "trial"]) for name in fractions]
    curve = pd.concat(curves, keys=list(fractions), names=["measure"]).reset_index(level=0).reset_index(drop=True)
    curve["state"] = np.take(choices.states, curve["state"])
    return curve if len(choices.first_states) > 1 else curve.drop(columns="state")


def reversal_curve(trials: Trials, before: int = 10, after: int = 20) -> pd.DataFrame:
    """The share of choices that go to the newly best option, by `trial` from a reversal (0 is the first after it).

    The best option is read from `p_<option>` or `mean_<option>`. No window reaches past a neighbouring reversal.
    """
    choices = choices_of(trials)
    require(choices.best is not None, "the table has no p_<option> or mean_<option> columns to say which is best")
    offsets = np.arange(-before, after)
    chosen, counted = around_reversals(choices, offsets)
    require(counted.any(), "the best option never changes within a session")
    shares = pd.DataFrame({"trial": np.tile(offsets, len(chosen)), "value": ratio(chosen, counted).ravel()})
    return mean_over_subjects(shares, ["trial"]).sort_values("trial", ignore_index=True)


def around_reversals(choices: Choices, offsets: Integers) -> tuple[Floats, Floats]:
    """Choices of the newly best option, and free choices, by subject and by offset from a reversal."""
    assert choices.best is not None
    # With changing offers the best one on offer changes too, though nothing has reversed.
    best = choices.best if choices.available is None else np.where(choices.available.all(axis=1), choices.best, -1)
    known = np.flatnonzero(best >= 0)
    new_history = changes(choices.history[known])
    opens = new_history | changes(best[known])
    starts, is_reversal = known[opens], ~new_history[opens]
    stops = known[np.roll(opens, -1)] + 1
    reversals, low, high = starts[is_reversal], np.roll(starts, 1)[is_reversal], stops[is_reversal]

    size = len(choices.subjects)
    chosen, counted = np.zeros((2, size, len(offsets)))
    for column, offset in enumerate(offsets):
        inside = reversals[(reversals + offset >= low) & (reversals + offset < high)]
        inside = inside[choices.free[inside + offset]]
        counted[:, column] = np.bincount(choices.subject[inside], minlength=size)
        chosen[:, column] = np.bincount(choices.subject[inside], choices.choice[inside + offset] == best[inside], size)
    return chosen, counted
