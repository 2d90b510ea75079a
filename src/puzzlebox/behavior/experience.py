"""Decisions from experience: the weight of the first outcome, the effect of surprise, and the choice rule."""

import numpy as np
import pandas as pd

from puzzlebox.arrays import Floats, Integers
from puzzlebox.behavior.common import changes, means, ratio, require, running_total, totals
from puzzlebox.behavior.episodes import Choices, choices_of
from puzzlebox.behavior.matching import MOST_OPTIONS, seen_payoffs
from puzzlebox.data.trials import Trials

SURPRISES = ("much worse", "worse", "as expected", "better", "much better")
FEWEST_FOR_CHOICE_RULE = 20
MOST_DEPENDENCE = 3.3  # a z that independent payoffs exceed in 1 study of 2,000
_FEWEST_CLUSTERS = 5


def first_outcome_effect(trials: Trials) -> pd.DataFrame:
    """For each problem and option, the later share of choices after a high first outcome and after a low one.

    High means above that option's mean payoff in the problem. Shares are means over sessions, and only problems with
    both kinds of start are listed. Sessions are the same problem if they agree in a `problem` column, else in their
    first `p_<option>`, else in their labels `session` and `block`.
    """
    choices = choices_of(trials)
    starts, problems = first_outcomes(choices)
    kinds = starts.groupby(["problem", "option", "high"])["later_share"].agg(["mean", "size"]).unstack().dropna()
    require(
        kinds.shape[1] == 4 and len(kinds), "no problem began with a high outcome for some and a low one for others"
    )
    require(
        _first_predicts_second(starts) < MOST_DEPENDENCE,
        "an option's first payoff predicts its second, so the sessions compared are not the same problem; name each "
        "session's problem in a column `problem`",
    )
    return (
        problems.iloc[kinds.index.get_level_values("problem")]
        .reset_index(drop=True)
        .assign(
            option=np.take(choices.options, kinds.index.get_level_values("option")),
            after_high=kinds["mean", True].to_numpy(),
            after_low=kinds["mean", False].to_numpy(),
            n_high=kinds["size", True].to_numpy(dtype=int),
            n_low=kinds["size", False].to_numpy(dtype=int),
        )
    )


def _first_predicts_second(starts: pd.DataFrame) -> float:
    """The Mantel-Haenszel z for a high first payoff going with a high second one, within problems."""
    pairs = starts.dropna().astype({"high": float})
    cells = pairs.assign(both=pairs["high"] * pairs["second_high"]).groupby(["problem", "option"])
    count = cells.size()
    first, second, both = (cells[name].sum() for name in ("high", "second_high", "both"))
    variance = np.nansum(ratio(first * second * (count - first) * (count - second), count**2 * (count - 1)))
    return float((both - first * second / count).sum() / np.sqrt(variance)) if variance else 0.0


def first_outcomes(choices: Choices) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One row for each history and risky option tried in it; and the keys of the problems, which those rows index."""
    require(choices.second_state is None, "episodes have several steps")
    require(len(choices.options) <= MOST_OPTIONS, f"there are more than {MOST_OPTIONS} options")
    starts = choices.history_starts
    stops = np.append(starts[1:], len(choices))
    keys = choices.labels(starts).drop(columns="subject")
    if "problem" in choices.table:
        keys = keys.filter(["state"]).assign(problem=choices.table["problem"].iloc[choices.row[starts]].to_numpy())
    elif choices.schedule is not None:
        keys = keys.filter(["state"]).join(
            pd.DataFrame(choices.schedule[starts], columns=choices.options).add_prefix("p_")
        )
    problem = keys.groupby(list(keys), sort=False, dropna=False).ngroup().to_numpy()
    size, seen, free = problem.max() + 1, ~np.isnan(choices.reward), np.flatnonzero(choices.free)

    def between(rows: Integers, low: Integers, high: Integers) -> Integers:
        return np.searchsorted(rows, high) - np.searchsorted(rows, low)

    tables = []
    for option in range(len(choices.options)):
        chosen = choices.choice == option
        rows = np.flatnonzero(chosen & seen)
        tried = np.flatnonzero(between(rows, starts, stops))
        position = np.searchsorted(rows, starts[tried])
        first, payoff, own = rows[position], choices.reward[rows], problem[tried]
        count = np.diff(position, append=len(rows))
        mean = ratio(totals(own, np.add.reduceat(payoff, position), size), totals(own, count, size))[own]
        top = np.maximum.reduceat(payoff, position)
        risky = totals(own, (top > mean) & ~np.isclose(top, mean), size)[own] > 0
        again = between(np.flatnonzero(chosen & choices.free), first + 1, stops[tried])
        later = ratio(again, between(free, first + 1, stops[tried]))
        second_high = np.where(count > 1, payoff[np.minimum(position + 1, len(rows) - 1)] > mean, np.nan)
        columns = (choices.subject[first], own, np.full(len(own), option), payoff[position] > mean, second_high, later)
        tables.append([column[risky & ~np.isnan(later)] for column in columns])
    names = ("subject", "problem", "option", "high", "second_high", "later_share")
    table = pd.DataFrame(dict(zip(names, map(np.concatenate, zip(*tables, strict=True)), strict=True)))
    return table, keys.drop_duplicates()


def switching_after_surprise(trials: Trials) -> pd.DataFrame:
    """How often the next choice is a switch, by how an option's payoff compared with its earlier payoffs.

    The gap from their mean is "much" better or worse beyond one standard deviation of that option's payoffs in the
    session. `payoff` says whether it was obtained, or forgone and shown. Trials are pooled over subjects, and the
    intervals allow for their differences.
    """
    choices = choices_of(trials)
    require(len(choices.options) <= MOST_OPTIONS, f"there are more than {MOST_OPTIONS} options")
    could, stayed = (np.roll(flags, -1) for flags in choices.repeats(1))
    size, tables = len(choices.history_starts), []
    for option, name in enumerate(choices.options):
        payoff = seen_payoffs(choices, option)
        rows = np.flatnonzero(~np.isnan(payoff))
        payoff, history = payoff[rows], choices.history[rows]
        count = np.arange(len(rows)) - np.searchsorted(history, np.arange(size))[history]
        gap = payoff - ratio(running_total(payoff, history), count)
        spread = np.sqrt(means(history, (payoff - means(history, payoff, size)[history]) ** 2, size))[history]
        gap[np.abs(gap) <= 1e-9 * np.abs(payoff)] = 0
        counted = could[rows] & (count > 0)
        level = (2 + np.sign(gap) * (1 + (np.abs(gap) > spread * (1 + 1e-9))))[counted].astype(int)
        rows = rows[counted]
        cell = (choices.choice[rows] != option) * len(SURPRISES) + level
        cells = pd.MultiIndex.from_product([[name], ["obtained", "forgone"], SURPRISES])
        table = cells.to_frame(index=False, name=["option", "payoff", "surprise"])
        tables.append(table.assign(**_proportion("switch", cell, ~stayed[rows], len(table), _clusters(choices)[rows])))
    result = pd.concat(tables).query("n_trials > 0").reset_index(drop=True)
    require((result["surprise"] != "as expected").any(), "no option's payoff ever varies")
    return result


def choice_rule(trials: Trials, bins: int = 4) -> pd.DataFrame:
    """The share of third trials that go to the second option, by the difference between the first two payoffs.

    Only histories whose first two trials tried both options count. Each option has then paid once, so the difference
    in value is known without a model. There are up to `bins` equally filled bins on each side of zero.
    """
    choices = choices_of(trials)
    require(len(choices.options) == 2 and choices.second_state is None, "it needs single choices between two options")
    require(choices.forgone is None, "forgone payoffs were shown, so no option is known from a single outcome")
    third = np.flatnonzero((choices.depth == 2) & choices.free)
    first, second = third - 2, third - 1
    difference = (choices.reward[second] - choices.reward[first]) * (choices.choice[second] - choices.choice[first])
    usable = (choices.choice[first] != choices.choice[second]) & ~np.isnan(difference)
    require(
        usable.sum() >= FEWEST_FOR_CHOICE_RULE, f"under {FEWEST_FOR_CHOICE_RULE} sessions begin by trying both options"
    )
    third, difference = third[usable], difference[usable]
    require(difference.any(), "the first two payoffs never differ")
    size = np.abs(difference) * (1 - 1e-9)  # equal differences may differ in their last digit
    edges = np.quantile(np.abs(difference[difference != 0]), np.arange(1, bins) / bins, method="lower")
    order = np.argsort(difference)
    level = (np.sign(difference) * (1 + np.searchsorted(edges, size)))[order]
    cell = np.cumsum(changes(level)) - 1
    table = pd.Series(difference[order] + 0.0).groupby(cell).agg(difference="mean", smallest="min", largest="max")
    shares = _proportion("share", cell, choices.choice[third[order]] == 1, len(table), _clusters(choices)[third[order]])
    return table.assign(option=choices.options[1], **shares)


def _clusters(choices: Choices) -> Integers:
    """Each row's subject or, where there are few, its history."""
    return choices.subject if len(choices.subjects) >= _FEWEST_CLUSTERS else choices.history


def _proportion(
    name: str, cell: Integers, happened: np.ndarray, size: int, cluster: Integers
) -> dict[str, Floats | Integers]:
    """How often something happened in each cell, with Jeffreys' 95% interval.

    Trials of one cluster are alike, so the interval is that of as many independent trials as they are worth.
    """
    from scipy.special import betaincinv, stdtrit

    count = np.bincount(cell, minlength=size)
    share = ratio(totals(cell, happened, size), count)
    excess = pd.Series(happened - share[cell]).groupby([cell, cluster]).sum()
    clusters, squares = (
        totals(excess.index.get_level_values(0).to_numpy(int), each, size) for each in (None, excess**2)
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        widening = clusters / (clusters - 1) * (stdtrit(clusters - 1, 0.975) / stdtrit(np.inf, 0.975)) ** 2
        design_effect = widening * squares / (count * share * (1 - share))
    worth = count / np.where(clusters >= _FEWEST_CLUSTERS, np.fmax(design_effect, 1), 1)
    lower, upper = (betaincinv(worth * share + 0.5, worth * (1 - share) + 0.5, level) for level in (0.025, 0.975))
    return {name: share, "lower": np.minimum(lower, share), "upper": np.maximum(upper, share), "n_trials": count}
