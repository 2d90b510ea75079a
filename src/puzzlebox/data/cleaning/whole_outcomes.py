"""The reward is the whole outcome of its trial: not a running total, and not one of two columns."""

import re
from collections.abc import Mapping
from itertools import permutations, product

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from puzzlebox.arrays import Floats
from puzzlebox.data.asking import Question
from puzzlebox.data.cells import labels, listed, name_words, option, parse_numbers, user_columns
from puzzlebox.data.cleaning.expressions import Role
from puzzlebox.data.trials import Trials
from puzzlebox.data.vocabulary import REWARD_WORDS, ROLES, names_of

_SAMPLE, _STRETCHES = 20_000, 40  # by which a total is told
_AMOUNT = r"(amount|amt|points|pts|value|size|magnitude|money|outcome|trial|received|given|ul|left|right|l|r)"
_LOSS = re.compile(
    rf"{_AMOUNT}?(loss(es)?|lose|lost|penalty|penalties|punish(ed|ments?)?|fine|(foot)?shock|airpuff)({_AMOUNT}){{0,2}}"
)
_EXTRA = re.compile(rf"(bonus|(free|auto|manual|extra)(water|rewards?|pellets?))({_AMOUNT}){{0,2}}")
_OPPOSITES = [
    {*pair.split()}
    for pair in ("left right", "l r", "better worse", "good bad", "high low", "risky safe", "a b", "1 2")
]
_SELECTS = re.compile("cho[io]|resp|action|took|pick|select|side|key|acc|correct")
_TOTALS = {"total", "net", "score", "balance", "bank", "cum", "cumulative", "sum", "money", "earnings", "cash"}
_SIZE = re.compile(r"(reward|rew|outcome|win)?(amount|amt|magnitude|mag|size|volume|points)(won|earned|ul)?")
_MISSING_CODES = (99, 999, 9999)
_BINARY = {"0", "1", "true", "false"}


def is_running_total(values: Floats, starts: NDArray[np.int64] | None = None) -> bool:
    """Whether most of the first stretches, each taken alone since their payoffs may differ, are sums so far."""
    stretches = np.split(values[:_SAMPLE], [] if starts is None else starts[1:_STRETCHES])
    votes = [_accumulates(own[np.isfinite(own)]) for own in stretches if np.isfinite(own).sum() > 8]
    return 2 * sum(votes) > len(votes)


def _accumulates(values: Floats) -> bool:
    """A sum of gains climbs, and one of gains and losses wanders far by a few kinds of step."""
    steps = np.round(np.diff(np.clip(values, -1e100, 1e100)), 9)
    rises, falls, levels = (steps > 0).sum(), (steps < 0).sum(), len(np.unique(values))
    counts = np.sort(np.unique(steps, return_counts=True)[1])[::-1]
    if levels < 5 or len(counts) < 2:
        return False
    if falls == 0 or (rises >= 3 * falls and rises - falls >= 10):
        return True
    kinds = np.searchsorted(np.cumsum(counts), 0.9 * len(steps)) + 1  # the rest may be new starts
    few_kinds = levels >= 2 * kinds and (kinds <= 12 or levels > 0.7 * len(values))
    wanders = np.abs(steps).mean() < 0.7 * np.abs(values - values.mean()).mean()
    # Noise around a level is undone by the next step, and what is added to a total stays.
    centred = steps - steps.mean()
    stays = centred[1:] @ centred[:-1] > -0.2 * (centred @ centred)
    return bool(len(steps) >= 20 and few_kinds and wanders and stays and counts[0] < 0.9 * len(steps))


def instead_of_total(table: pd.DataFrame, name: str, source: str) -> dict[str, str]:
    """The options that give what a running total adds up. `source` is the user's name for it."""
    steps = np.diff(parse_numbers(table[name])[0], prepend=np.nan)
    answers: dict[str, str] = {}
    for other in (other for other in user_columns(table) if other != name and other not in ROLES):
        values = parse_numbers(table[other], REWARD_WORDS)[0]
        for when, gains in (("by", values), ("a trial after", np.roll(values, 1))):
            known = np.isfinite(steps + gains)
            if known.sum() > len(table) / 2 and np.isclose(steps, gains)[known].mean() > 0.9:
                answers.setdefault(option("column", f"reward={other}"), f"{source} is a total that grows {when} this")
    return answers or {option("column", f"reward={source}[total]"): f"the change in {source}, a total after each trial"}


def picks(table: pd.DataFrame, one: str) -> tuple[str, dict[str, str]]:
    """The twin of a column such as `pay_left`, if any; and by what selects between them, how to say so."""
    words = name_words(one)
    for other in () if words[:1] == ["column"] else user_columns(table):
        theirs = name_words(other)
        differ = [pair for pair in zip(words, theirs, strict=False) if pair[0] != pair[1]]
        if len(words) != len(theirs) or len(differ) != 1 or {*differ[0]} not in _OPPOSITES:
            continue
        sides, found = dict(sorted(zip(differ[0], (one, other), strict=True))), {}
        for name in (name for name in user_columns(table) if name not in (one, other) and table[name].nunique() <= 4):
            keys = labels(table[name]).keys
            pairs = {key: sides[word] for key in keys for word in sides if word in (key, key[:1]) or key == word[:1]}
            if (word := next((word for word in name_words(name) if word in sides), None)) and {*keys} <= _BINARY:
                pairs = {"1": sides[word], "0": other if sides[word] == one else one}
            if len({*pairs.values()}) == 2 and _SELECTS.search(name.casefold()):
                found[name] = f"{name}[{','.join(f'{key}={{{column}}}' for key, column in pairs.items())},*=]"
        return other, found
    return "", {}


def instead_of_one(table: pd.DataFrame, name: str) -> dict[str, str]:
    """The options that give the reward where each option's payoff has a column, if this is one of them."""
    other, found = picks(table, name)
    values = [np.nan_to_num(parse_numbers(table[each], REWARD_WORDS)[0]) for each in (name, other) if each]
    if not other or not values[1].any() or np.array_equal(values[0], values[1]):
        return {}
    first, second = sorted([name, other])
    if not np.all(values, axis=0).any():
        return {option("column", f"reward={first}+{second}"): f"{first} or {second}, whichever paid"}
    texts = list(found.values()) or [f"CHOICE[A={{{first}}},B={{{second}}}]"]
    return {option("column", f"reward={text}"): f"{first} or {second}, whichever was chosen" for text in texts}


def from_total(total: Floats, new_subject: NDArray[np.bool_], new_part: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Each row's change in a running total, which may go on or start again with each session or block."""
    rows = np.flatnonzero(~np.isnan(total))
    values, result = total[rows], np.full(len(total), np.nan)
    first, opens = (np.diff(np.cumsum(new)[rows], prepend=0) > 0 for new in (new_subject, new_part))
    steps = np.round(np.diff(values, prepend=np.nan), 12)
    falls = ~opens & (steps < 0)
    if (
        5 * falls.sum() <= (steps > 0).sum()
        and (values[falls] <= steps[~opens].max(initial=0)).all()
        and values.min() >= 0
    ):
        opens, first = opens | falls, first | falls  # a sum of gains that starts again in blocks which the table lacks
    low, high = steps[~opens].min(initial=0), steps[~opens].max(initial=0)
    goes_on, afresh = ~first & (low <= steps) & (steps <= high), (low <= values) & (values <= high)
    # Where neither fits, as with a sum given at the start, or both do, the outcome is not known.
    opening = np.where(
        goes_on & afresh & (steps != values), np.nan, np.select([goes_on, afresh], [steps, values], np.nan)
    )
    result[rows] = np.where(opens, opening, steps)
    return result


def about_total(trials: Trials, source: Role, unused: list[str]) -> list[Question]:
    """Hold the reward against its own course."""
    starts = max(trials.session_starts, trials.memory_starts, key=len)
    starts = starts if len(trials) >= 20 * (len(starts) - 1) else trials.session_starts
    if source.mark or source.translation or not is_running_total(_outcomes(trials), starts):
        return []
    answers = instead_of_total(trials.table.head(_SAMPLE)[["reward", *unused]], "reward", source.text)
    answers[option("column", f"reward={source.text}[as-is]")] = "no: these are the rewards of single trials"
    return [Question(f"The reward, {source.text}, builds on the trial before. Is it a running total?", answers)]


def _outcomes(trials: Trials) -> Floats:
    return np.where(trials.ends_episode, trials.reward, np.nan) if trials.step.any() else trials.reward


def about_outcomes(trials: Trials, roles: Mapping[str, Role], unused: list[str]) -> list[Question]:
    """Hold the reward against the columns that have no role."""
    table, source, reward = trials.table, roles["reward"], _outcomes(trials)
    if not unused:
        return _about_missing(reward, source)
    if source.is_plain and not source.mark and any(pair & {*name_words(source.text)} for pair in _OPPOSITES):
        as_named = table[unused].head(_SAMPLE).assign(**{source.text: reward[:_SAMPLE]})
        if "choice" in roles and roles["choice"].is_plain:
            as_named[roles["choice"].text] = table["choice"].head(_SAMPLE)
        if answers := instead_of_one(as_named, source.text):
            answers[option("column", f"reward={source.text}[as-is]")] = "no: it is the outcome of every choice"
            return [Question(f"Is {source.text} the payoff of only one option?", answers)]
    return (
        _about_other_half(table, reward, source, unused)
        or _about_codes(table, reward, source)
        or _about_missing(reward, source)
        or _about_sizes(table.head(_SAMPLE), reward[:_SAMPLE], source, unused)
    )


def _about_other_half(table: pd.DataFrame, reward: Floats, source: Role, unused: list[str]) -> list[Question]:
    terms = _missing_from_totals(table.head(_SAMPLE), reward[:_SAMPLE], unused)
    for name in () if terms else unused:
        words = name_words(name)
        is_loss = _LOSS.fullmatch("".join(words))
        is_extra = _EXTRA.fullmatch("".join(words)) and "free_water" not in source.columns
        if is_loss or is_extra:
            values = np.where(np.isnan(reward), 0, np.nan_to_num(parse_numbers(table[name], REWARD_WORDS)[0]))
            part = -np.abs(values) if is_loss else values
            varies = pd.Series(part).groupby(table["subject"].to_numpy()).nunique().max() > 1  # unlike a subject's pay
            if varies and not _is_counted(table, reward, part, unused):
                terms[name] = "-" if is_loss and (values > 0).any() else "+"
    if not terms:
        return []
    whole = source.text + "".join(sign + name for name, sign in terms.items())
    answers = {} if source.translation or source.joiner == "|" else {option("column", f"reward={whole}"): "yes"}
    answers[" ".join(option("ignore", name) for name in terms)] = f"no: {source.text} is the whole outcome"
    return [Question(f"The reward is {source.text}. Is {listed(terms)} part of what a trial paid?", answers)]


def _missing_from_totals(table: pd.DataFrame, reward: Floats, unused: list[str]) -> dict[str, str]:
    """The column, whatever its name, and the sign with which it makes the reward add up to a net or running total."""
    totals = [name for name in unused if _TOTALS & {*name_words(name)}][:6]
    values = {name: parse_numbers(table[name])[0] for name in unused} if totals else {}
    for total in totals:
        for rest in (values[total] - reward, np.diff(values[total], prepend=np.nan) - reward):
            known = np.isfinite(rest)
            differs = known & ~np.isclose(rest, 0)
            for name, (sign, factor) in product(values, {"-": -1, "+": 1}.items()) if differs.sum() >= 3 else ():
                fits = np.isclose(rest, factor * np.nan_to_num(values[name]))
                if name not in totals and fits[known].mean() > 0.9 and fits[differs].mean() > 0.7:
                    # The total before the trial also makes up the difference, and is no part of the outcome.
                    return {} if is_running_total(values[name]) else {name: sign}
    return {}


def _is_counted(table: pd.DataFrame, reward: Floats, part: Floats, unused: list[str]) -> bool:
    """Whether the reward has this part in it already, or the part merely flags the trials without a win."""
    seen = ~np.isnan(reward)
    reward, part = reward[seen], part[seen]
    marked, is_flag = part != 0, set(np.abs(np.unique(part))) == {0, 1}
    if np.allclose(reward[marked], part[marked]) or is_running_total(np.abs(part)):
        return True
    if is_flag and part.min() < 0 and ((reward[marked] < 0).all() or (marked == (reward <= 0)).all()):
        return True
    others = (parse_numbers(table[name].head(_SAMPLE))[0][seen[:_SAMPLE]] for name in unused)
    rest = (reward - part)[: seen[:_SAMPLE].sum()]
    return bool(marked[: len(rest)].any()) and any(np.allclose(rest, np.nan_to_num(other)) for other in others)


def _about_codes(table: pd.DataFrame, reward: Floats, source: Role) -> list[Question]:
    """SPSS and Stata files often code 1 for a win and 2 for a loss, and say so only in their value labels."""
    if not source.is_plain or source.mark or (name := f"{source.text}_label") not in table:
        return []
    found = labels(table[name], blanks={""})
    meanings = {label: REWARD_WORDS.get(label.casefold()) for label in found.names}
    if (unknown := found.among({"missing", "no response", "not applicable", "unknown"}) & ~np.isnan(reward)).any():
        return _is_it_missing(reward[unknown][0], source)
    nothing = found.among({label.casefold() for label, meaning in meanings.items() if meaning == 0})
    if not (reward[nothing] > 0).any():
        return []
    pairs = ",".join(f"{label}={'VALUE' if value is None else f'{value:g}'}" for label, value in meanings.items())
    answers = {
        option("column", f"reward={name}[{pairs}]"): "codes",
        option("column", f"reward={source.text}[as-is]"): "amounts",
    }
    return [
        Question(f"The values of {source.text} are labelled {listed(found.names)}. Are they codes or amounts?", answers)
    ]


def _about_missing(reward: Floats, source: Role) -> list[Question]:
    """A code such as -999 stands far outside the real rewards."""
    size = np.abs(reward)
    if not source.is_plain or source.mark or (largest := np.fmax.reduce(size)) not in _MISSING_CODES:
        return []
    apart = not (size[size < largest] > largest / 9).any() and 5 * (size == largest).sum() < len(size)
    return _is_it_missing(reward[size == largest][0], source) if apart else []


def _is_it_missing(code: float, source: Role) -> list[Question]:
    answers = {source.translated("reward", {f"{code:g}": ""}): "yes: there was no feedback"}
    answers[option("column", f"reward={source.text}[as-is]")] = "no: it was paid"
    return [Question(f"Some rewards are {code:g}. Is that a code for a missing value?", answers)]


def _about_sizes(table: pd.DataFrame, reward: Floats, source: Role, unused: list[str]) -> list[Question]:
    """One column may say whether a trial paid, and another how much."""
    for name in unused if source.is_plain and not source.mark else ():
        if not (_SIZE.fullmatch(key := "".join(name_words(name))) or key in names_of("reward")):
            continue
        other = parse_numbers(table[name], REWARD_WORDS)[0]
        for (flag, paid), (size, amount) in permutations([(source.text, reward), (name, other)]):
            lost, sizes = amount[paid == 0], np.unique(amount[(paid == 1) & (amount > 0)])
            overlooked = len(sizes) > 1 if flag == source.text else (lost > 0).all() and {*lost} & {*sizes}
            if {*paid[~np.isnan(paid)]} == {0, 1} and overlooked and not is_running_total(amount):
                answers = {option("column", f"reward={flag}[1={{{size}}},0=0]"): "yes"}
                answers[option("ignore", name)] = f"no: {source.text} is the whole outcome"
                return [Question(f"Did a trial pay {size} where {flag} is 1, and else nothing?", answers)]
    return []
