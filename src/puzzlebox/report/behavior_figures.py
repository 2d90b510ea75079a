"""Figures of behaviour itself, from `describe`. Bands and bars are one standard error over subjects.

Those that take `simulated`, the description of a model's own choices, add it as dashed lines or open marks.
"""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from puzzlebox.behavior.common import NotApplicableError, require
from puzzlebox.behavior.description import Description
from puzzlebox.report.drawing import axes, diagonal, guide, legend_above, logarithmic, short
from puzzlebox.report.style import COLOURS, GREY

MOST_CURVES, MOST_POINTS = 6, 600


def learning_curve(
    description: Description, ax: Axes | None = None, *, simulated: Description | None = None, measure: str = ""
) -> Axes:
    """A `measure` of the table `learning_curve` against trials, by default the most telling. One curve for each state.

    Points that fewer than half of the subjects reached are left out, as are states beyond the first six.
    """
    table = _table(description, "learning_curve")
    measures = list(table["measure"].unique())
    shares = [name for name in measures if name.startswith("share_")] if "state" in table else []
    telling = ["steps", "best_share", *(shares[:1] if len(shares) == 2 else ()), "reward", *measures]
    measure = measure or next(name for name in telling if name in measures)
    require(measure in measures, f"The learning curve has no {measure}, only {', '.join(measures)}.")

    def curves(source: Description) -> dict[str, pd.DataFrame]:
        rows = _table(source, "learning_curve", measure=measure).rename(columns={"trial": "x"})
        rows = rows[rows["subjects"] >= rows["subjects"].max() / 2].sort_values("x")
        return {str(state): own for state, own in rows.groupby("state")} if "state" in rows else {"": rows}

    names = {"steps": "Steps per episode", "best_share": "Share of choices of the best option", "reward": "Mean reward"}
    with axes(ax) as ax:
        _curves(ax, curves(description), curves(simulated) if simulated else {})
        if "share" in measure:
            ax.set_ylim(-0.02, 1.02)
        ax.set_xlabel("Trial" + " of that state" * ("state" in table) + ", since memory was reset")
        ax.set_ylabel(names.get(measure) or f"Share of choices of {short(measure.removeprefix('share_'), 14)}")
    return ax


def reversal_curve(description: Description, ax: Axes | None = None, *, simulated: Description | None = None) -> Axes:
    """The share of choices of the newly best option, around the trials on which the best option changed."""

    def curves(source: Description) -> dict[str, pd.DataFrame]:
        return {"": _table(source, "reversal_curve").rename(columns={"trial": "x"})}

    with axes(ax) as ax:
        _curves(ax, curves(description), curves(simulated) if simulated else {})
        guide(ax, x=-0.5)
        ax.set(xlabel="Trials from the reversal", ylabel="Share of choices of the new best", ylim=(-0.02, 1.02))
    return ax


def psychometric(description: Description, ax: Axes | None = None, *, simulated: Description | None = None) -> Axes:
    """The share of choices of the last option against each stimulus."""
    option = _table(description, "psychometric")["option"].iloc[-1]

    def curves(source: Description) -> dict[str, pd.DataFrame]:
        rows = _table(source, "psychometric", option=option).rename(columns={"level": "x"})
        return {str(name): own.sort_values("x") for name, own in rows.groupby("stimulus", sort=False)}

    with axes(ax) as ax:
        _curves(ax, curves(description), curves(simulated) if simulated else {}, whole=False)
        ax.set(xlabel="Stimulus", ylabel=f"Share of choices of {short(option, 14)}", ylim=(-0.02, 1.02))
    return ax


def response_times(description: Description, ax: Axes | None = None, *, simulated: Description | None = None) -> Axes:
    """Quantiles of response time for correct choices and errors or, where the best is unknown, for wins and losses."""

    def curves(source: Description) -> dict[str, pd.DataFrame]:
        rows = _table(source, "response_times").query("period == 0 and trials in ('correct', 'error', 'won', 'lost')")
        require(len(rows), "There are too few response times of any one kind.")
        return {str(name): own.rename(columns={"quantile": "x"}) for name, own in rows.groupby("trials", sort=False)}

    with axes(ax) as ax:
        _curves(ax, curves(description), curves(simulated) if simulated else {}, whole=False)
        ax.set(xlabel="Quantile", ylabel="Response time (s)", xticks=[0.1, 0.3, 0.5, 0.7, 0.9])
    return ax


def times_over_learning(
    description: Description, ax: Axes | None = None, *, simulated: Description | None = None
) -> Axes:
    """Three quantiles of response time, in each fifth of a state's trials between resets of memory."""

    def curves(source: Description) -> dict[str, pd.DataFrame]:
        rows = _table(source, "response_times", trials="all").query("period > 0 and quantile in (0.1, 0.5, 0.9)")
        require(len(rows), "There are too few response times to follow them over learning.")
        return {f"{level:.0%}": own.rename(columns={"period": "x"}) for level, own in rows.groupby("quantile")}

    with axes(ax) as ax:
        _curves(ax, curves(description), curves(simulated) if simulated else {})
        ax.set(xlabel="Fifth of the trials, since memory was reset", ylabel="Response time (s)")
    return ax


def history_kernels(description: Description, ax: Axes | None = None, *, simulated: Description | None = None) -> Axes:
    """The weights of past rewards and past choices in a logistic regression of choice, as medians over subjects.

    A subject who never strays has huge weights, which would swamp a mean. The band holds the middle half of subjects.
    """

    def curves(source: Description) -> dict[str, pd.DataFrame]:
        weights = _table(source, "history_kernels").groupby(["kernel", "lag"], sort=False)["weight"]
        middle = {"mean": weights.median(), "lower": weights.quantile(0.25), "upper": weights.quantile(0.75)}
        rows = pd.DataFrame(middle).reset_index().rename(columns={"lag": "x"})
        return {f"past {kernel}": own for kernel, own in rows.groupby("kernel", sort=False)}

    with axes(ax) as ax:
        _curves(ax, curves(description), curves(simulated) if simulated else {})
        guide(ax, y=0)
        ax.set(xlabel="Trials back", ylabel="Weight (log odds of choosing it)")
    return ax


def choice_shares(description: Description, ax: Axes | None = None) -> Axes:
    """Each subject's share of choices of each option, with the mean as a bar. Up to eight options, the most chosen."""
    counts = _table(description, "choice_shares").groupby(["subject", "option"], sort=False)["n_choices"].sum()
    shares = (counts / counts.groupby("subject").transform("sum")).unstack()
    shares = shares[shares.columns[shares.columns.isin(shares.mean().nlargest(8).index)]]
    dots = _some(shares, MOST_POINTS // shares.shape[1])
    jitter = np.linspace(-0.2, 0.2, len(dots) + 2)[1:-1, None]
    with axes(ax) as ax:
        places = np.arange(shares.shape[1])
        ax.bar(places, shares.mean(), 0.6, color=COLOURS[0], alpha=0.2, linewidth=0)
        ax.plot((places + jitter).ravel(), dots.to_numpy().ravel(), **_dots(dots.size))
        ax.set_xticks(places, [short(option, 40 // len(places)) for option in shares])
        ax.set(xlabel="Option", ylabel="Share of choices", ylim=(0, 1.02))
    return ax


def two_step_stays(description: Description, ax: Axes | None = None, *, simulated: Description | None = None) -> Axes:
    """How often the first choice is repeated, by the last trial's outcome and transition."""

    def stays(source: Description, transition: str) -> pd.DataFrame:
        rows = _table(source, "two_step_stays", transition=transition)
        return rows.groupby("outcome")["stay"].agg(["mean", "sem"]).reindex(["win", "loss"])

    with axes(ax) as ax:
        for number, transition in enumerate(("common", "rare")):
            places, own = np.arange(2) + 0.36 * number - 0.18, stays(description, transition)
            look: dict[str, Any] = {"color": COLOURS[number], "alpha": 0.75, "error_kw": {"linewidth": 1}}
            ax.bar(places, own["mean"], 0.33, yerr=own["sem"].fillna(0), label=f"{transition} transition", **look)
            if simulated:
                model = stays(simulated, transition)["mean"]
                ax.plot(places + 0.08, model, "o", color="black", mfc="white", label="model" if number else None)
        ax.set_xticks([0, 1], ["After a win", "After a loss"])
        ax.set(ylabel="Probability of repeating the first choice", ylim=(0, 1))
        legend_above(ax)
    return ax


def matching(description: Description, ax: Axes | None = None) -> Axes:
    """The share of behaviour against the share of reward, for the last of two options. Up to 600 units are drawn."""
    units, law = _table(description, "matching_units"), _table(description, "matching").iloc[0]
    rewards, behaviour = (units.filter(regex=f"^{prefix}_") for prefix in ("rewards", law["measure"]))
    require(rewards.shape[1] == 2, "The figure of matching needs two options.")
    option = short(rewards.columns[-1].removeprefix("rewards_"), 12)
    shares = _some(pd.concat([each.iloc[:, 1] / each.sum(axis=1) for each in (rewards, behaviour)], axis=1).dropna())
    with axes(ax) as ax:
        ax.plot(shares[0], shares[1], **_dots(len(shares)))
        ax.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
        diagonal(ax, "matching")
        ax.set(xlabel=f"Share of rewards from {option}", ylabel=f"Share of {law['measure']} at {option}")
        legend_above(ax)
    return ax


def survivor_curves(description: Description, ax: Axes | None = None, *, simulated: Description | None = None) -> Axes:
    """The share of stays that outlast each duration, for each subject and option. Exponential stays give a line."""
    with axes(ax) as ax:
        options = sorted(_table(description, "survivor_curves")["option"].unique())[:MOST_CURVES]
        for source, line in ((description, "-"), (simulated, "--")):
            for option, colour in zip(options if source else (), COLOURS, strict=False):
                assert source is not None
                rows = _table(source, "survivor_curves", option=option).query("surviving > 0")
                for number, (_, own) in enumerate(list(rows.groupby("subject"))[:30]):
                    label = None if number else short(option, 14) + ", model" * (source is simulated)
                    ax.plot(own["duration"], own["surviving"], line, color=colour, linewidth=1, alpha=0.8, label=label)
        ax.set(xlabel="Duration of a stay (s)", ylabel="Share of stays that last longer")
        logarithmic(ax)
        legend_above(ax)
    return ax


def _table(description: Description, name: str, **where: str) -> pd.DataFrame:
    try:
        table = getattr(description, name)
    except AttributeError as reason:
        raise NotApplicableError(str(reason)) from None
    for column, value in where.items():
        table = table[table[column] == value]
    return table


def _some(table: pd.DataFrame, most: int = MOST_POINTS) -> pd.DataFrame:
    return table if len(table) <= most else table.sample(most, random_state=0)


def _dots(count: int) -> dict[str, Any]:
    size, alpha = (4.5, 0.8) if count <= 80 else (3, 0.4)
    return {"linestyle": "", "marker": "o", "ms": size, "mew": 0, "color": COLOURS[0], "alpha": alpha}


def _curves(
    ax: Axes, observed: dict[str, pd.DataFrame], simulated: dict[str, pd.DataFrame], whole: bool = True
) -> None:
    for (name, rows), colour in zip(observed.items(), COLOURS[:MOST_CURVES], strict=False):
        error = rows.get("standard_error", 0)
        band = rows.get("lower", rows["mean"] - error), rows.get("upper", rows["mean"] + error)
        ax.fill_between(rows["x"], *band, color=colour, alpha=0.18, linewidth=0)
        label = short(name, 16) or ("observed" if simulated else None)
        ax.plot(rows["x"], rows["mean"], color=colour, linewidth=1.5, marker="o" if len(rows) < 3 else "", label=label)
        if (model := simulated.get(name)) is not None:
            ax.plot(model["x"], model["mean"], "--", color=colour if name else "black", linewidth=1.1)
    if simulated:
        ax.plot([], [], "--", color="black" if "" in observed else GREY, linewidth=1.1, label="model")
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=whole, steps=[1, 2, 5, 10]))
    legend_above(ax, 3 if max(map(len, observed)) < 14 else 2)
