"""What a signal is at each lag, and the windows of time in which that stays the same."""

import numpy as np
import pandas as pd

from puzzlebox.signals.hypotheses import OUTCOME_ERRORS, WITHOUT_EXPECTATION, At
from puzzlebox.signals.quantities import READ_OUTS
from puzzlebox.signals.scores import LEVEL

_OPPOSED = 2.5  # the z from which many units' slopes on expectation run against their own on reward


def errors_at(at: At) -> tuple[str, ...]:
    """The candidates that are prediction errors."""
    return OUTCOME_ERRORS if at == "outcome" else (*READ_OUTS, "positive-errors")


def holds(table: pd.DataFrame, at: At) -> pd.Series:
    """Whether a row passes its test, predicts held-out data and does so better than without expectation.

    An error at the outcome must also respond to reward, with the opposite sign.
    """

    def at_its_lag(column: str, *names: str) -> pd.Series:
        return table["lag"].map(table[table["model"].isin(names)].groupby("lag")[column].max())

    better = table["model"].isin(WITHOUT_EXPECTATION) | (
        table["r_squared"] > at_its_lag("r_squared", *WITHOUT_EXPECTATION)
    )
    better &= (table["model"] == "reward") | (table["beyond_reward"] > 0) | (at == "onset")
    one_sign = (table["slope"] * table["reward_slope"] < 0) & (table["p_same_sign"] < LEVEL)
    opposed = np.where(table["p_any_sign"].isna(), one_sign, table["z_against_reward"] > _OPPOSED)
    # Within the rewarded trials alone, plain value has two slopes that are opposed.
    in_all_trials = at_its_lag("z_against_reward", *OUTCOME_ERRORS[:2]) > 0
    signs = opposed & in_all_trials & (at_its_lag("p_value", "reward") < LEVEL)
    signs |= ~table["model"].isin(OUTCOME_ERRORS) | (at == "onset")
    return (table["p_value"] < LEVEL) & (table["r_squared"] > 0) & better & signs


def windows_of(table: pd.DataFrame, at: At) -> pd.DataFrame:
    """Runs of lags that one candidate explains best, or that errors do. `table` has `holds`, and is best first.

    Each row is that of its candidate at its strongest lag, with the `first` and the `last` of the run.
    """
    leaders = table[table["holds"]].groupby("lag").head(1)
    kind = leaders["model"].mask(leaders["model"].isin(errors_at(at)), "")
    rows = []
    for _, run in leaders.groupby(((kind != kind.shift()) | (leaders["lag"].diff() != 1)).cumsum()):
        own = table[table["lag"].isin(run["lag"]) & table["model"].isin(run["model"])]
        own = own[own["holds"] & (own["model"] == own.groupby("model")["r_squared"].sum().idxmax())]
        size = "beyond_reward" if own["model"].iloc[0] in errors_at(at) else "r_squared"
        rows.append(own.loc[[own[size].idxmax()]].assign(first=run["lag"].min(), last=run["lag"].max()))
    return pd.concat(rows, ignore_index=True) if rows else table.head(0).assign(first=0, last=0)


def leading(windows: pd.DataFrame, at: At) -> pd.Series | None:
    """The window whose error adds most to reward or, without any, the one that is explained best."""
    if len(errors := windows[windows["model"].isin(errors_at(at))]):
        return errors.loc[errors["beyond_reward"].idxmax()]
    return windows.loc[windows["r_squared"].idxmax()] if len(windows) else None
