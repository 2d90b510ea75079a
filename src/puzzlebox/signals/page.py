"""The report on a recorded signal."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from puzzlebox import __version__
from puzzlebox.report import neural_figures
from puzzlebox.report.page import PANEL, Block, Picture, Pictures, Points, Section, Table, Text, render
from puzzlebox.results.wording import counted, number, span

if TYPE_CHECKING:
    from puzzlebox.signals.signal_result import Signal

_MOST_EVENTS = 4


def page_of(result: "Signal") -> str:
    """The whole page."""
    sections = [
        Section("Answer", "The answer", list(_answer(result))),
        Section("Candidates", "Which candidate predicts best", list(_candidates(result))),
        Section("Time", "The responses over time", list(_time(result))),
        Section("Units", "Each recorded unit", list(_units(result))),
        Section("Learner", "What it says of the learner", list(_learner(result))),
        Section("Methods", "Methods", list(_methods(result))),
    ]
    size = f"{counted(len(result.asymmetry), 'recorded unit')} in {counted(len(result.by_subject), 'subject')}"
    return render("What is this signal?", f"{size}, at the {result.options['at']}.", [s for s in sections if s.blocks])


def _answer(result: "Signal") -> Iterator[Block]:
    headline, *others = result.on_candidates()
    yield Text(headline, "lead")
    yield from (Text(" ".join(each)) for each in (others, [*result.on_units()], [*result.on_learner()]) if each)
    yield Points([note for note in result.notes if note.kind in ("doubt", "absent")])


def _percent(values: pd.Series) -> pd.Series:
    return (100 * values).map(partial(number, digits=2))


def _p(values: pd.Series) -> list[str]:
    return ["< 0.001" if value < 0.001 else number(value, 2) for value in values]


def _ranked(rows: pd.DataFrame, first: Mapping[str, object], caption: str) -> Table:
    cells = {
        **first,
        "Explains, %": _percent(rows["r_squared"]),
        "Beyond reward, %": _percent(rows["beyond_reward"].mask(rows["model"] == "reward")),
        "p": _p(rows["p_value"]),
        "Slope": rows["slope"].map(number),
        "Slope on reward": rows["reward_slope"].map(number),
    }
    return Table(pd.DataFrame(cells), caption, words=["Holds", "Candidate"])


def _candidates(result: "Signal") -> Iterator[Block]:
    table = result.table
    when = f" These are for the lag of {table['lag'].iloc[0]:g} s." if "lag" in table else ""
    yield Text(
        "A candidate holds if it passes its test, and predicts held-out data better than those without expectation do. "
        f"An error at the outcome also needs slopes of opposite sign on reward and on expectation.{when}"
    )
    caption = "Coloured bars hold, and dots are subjects."
    yield Pictures([Picture.drawn(partial(neural_figures.candidates, result=result), caption)])
    first = {"Candidate": table["model"], "Holds": table["holds"].map({True: "yes", False: "no"})}
    yield _ranked(table, first, "Shares are of the held-out variance that drift and the controls leave.")


def _time(result: "Signal") -> Iterator[Block]:
    if result.kernels is None:
        return
    shown = (
        "Bands are two standard errors across subjects. " * (len(result.by_subject) > 1)
        + "Beyond the window, time is compressed."
    )
    pictures = [
        Picture.drawn(partial(neural_figures.kernels, result=result, event=event), f"The responses to {event}. {shown}")
        for event in result.kernels["event"].unique()[:_MOST_EVENTS]
    ]
    caption = "What each candidate explains at each lag, with dots where it holds."
    yield Pictures(
        [*pictures, Picture.drawn(partial(neural_figures.time_course, result=result), caption, (PANEL[0], 3.4))]
    )
    if len(windows := result.windows):
        first = {
            "Seconds": [f"{a:g} to {b:g}" for a, b in zip(windows["start"], windows["stop"], strict=True)],
            "Candidate": windows["model"],
        }
        yield _ranked(windows, first, "Each window in which a candidate holds, at its strongest lag.")


def _units(result: "Signal") -> Iterator[Block]:
    population = result.population
    cells = {"Candidate": population["model"], "Rising": population["n_positive"], "Falling": population["n_negative"]}
    caption = "How many of the units code each, at a false-discovery rate of 5%."
    yield Table(pd.DataFrame(cells | {"Share, %": _percent(population["share"])}).astype(str), caption)
    pictures = [Picture.drawn(partial(neural_figures.asymmetry, result=result), "Each unit's slopes on errors.")]
    if result.asymmetry["reversal_point"].count() > 2:
        caption = "A distributional code has these rise together. They assume that the baseline is 0."
        pictures.append(Picture.drawn(partial(neural_figures.reversals, result=result), caption))
    yield Pictures(pictures)


def _learner(result: "Signal") -> Iterator[Block]:
    if (learners := result.learners) is not None:
        gaps = zip(_percent(learners["gap_to_best"]), _percent(learners["gap_standard_error"]), strict=True)
        cells = {
            "Model": learners["model"],
            "Beyond reward, %": _percent(learners["beyond_reward"]),
            "Gap ± s.e.": ["", *(f"{gap} ± {error}" for gap, error in list(gaps)[1:])],
            "Choices' log-likelihood": learners["choice_log_likelihood"].map(number),
        }
        yield Table(pd.DataFrame(cells), "Each was fitted to the choices alone, and then held against the recording.")
    if (rates := result.learning_rates) is not None:
        cells = {"Subject": rates["subject"].astype(str)}
        for name, heading in {"from_signal": "By the signal", "from_choices": "By the choices"}.items():
            if f"{name}_lower" in rates:
                each = zip(rates[name], rates[f"{name}_lower"], rates[f"{name}_upper"], strict=True)
                cells[heading] = [f"{number(value)} ({span(lower, upper)})" for value, lower, upper in each]
        yield Table(pd.DataFrame(cells), "The learning rate, with 95% intervals.")


def _methods(result: "Signal") -> Iterator[Block]:
    yield Text(
        f"With puzzlebox {__version__}, we fitted a learner to the choices and regressed the recording on its "
        "quantities. Reward entered flexibly. Each tenth of the recording was predicted from the rest, and p-values "
        "come from 9,999 surrogates in which its sign was flipped in blocks of time."
    )
    yield Points([note for note in result.notes if note.kind not in ("doubt", "absent")])
