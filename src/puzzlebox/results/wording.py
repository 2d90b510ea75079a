"""Numbers and lists as they stand in sentences."""

import re
from collections.abc import Sequence

import numpy as np


def number(value: float, digits: int = 3) -> str:
    """A number for reading: a few significant digits, separated thousands and a true minus sign."""
    if not np.isfinite(value):
        return "" if np.isnan(value) else "∞" if value > 0 else "\N{MINUS SIGN}∞"
    large = 10**digits - 0.5 <= abs(value) < 1e12
    text = f"{value:,.0f}" if large else f"{value + 0.0:#.{digits}g}".rstrip(".") if value else "0"
    return re.sub("^-", "\N{MINUS SIGN}", text)


def share(value: float) -> str:
    """A proportion or a correlation, to two places."""
    return "" if np.isnan(value) else f"{round(value, 2) + 0.0:.2f}".replace("-", "\N{MINUS SIGN}")


def span(lower: float, upper: float) -> str:
    """An interval, in words."""
    return "" if np.isnan(lower) else f"{number(lower)} to {number(upper)}"


def counted(count: int, noun: str) -> str:
    """As in `1 subject` and `2 subjects`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def joined(words: Sequence[str], last: str = "and") -> str:
    """As in `a, b and c`."""
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def capitalised(phrase: str) -> str:
    """With a capital first letter, and the rest as it was."""
    return phrase[:1].upper() + phrase[1:]
