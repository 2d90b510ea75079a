"""What was recorded, in either form, set against the candidates' terms and the controls."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from puzzlebox.arrays import Flags, Floats
from puzzlebox.data import Trials
from puzzlebox.data.cells import listed
from puzzlebox.parallel.threads import across_cores
from puzzlebox.results import Note
from puzzlebox.results.wording import joined
from puzzlebox.signals.hypotheses import At
from puzzlebox.signals.quantities import numbers_in, spans
from puzzlebox.signals.regression.by_trial import FEWEST_TRIALS, Cohort, cohorts_of, moments_by_trial
from puzzlebox.signals.regression.controls import controls_of, curvature_in, earlier_outcomes, leftovers, switches
from puzzlebox.signals.regression.encoding import Encoding, Event, kernel_basis
from puzzlebox.signals.regression.moments import Moments
from puzzlebox.signals.traces import Stretch, around, binned, other_times, seconds_in

ASKED, CURVATURE, HISTORY, ITSELF = "the user's controls", "curvature", "earlier outcomes", "itself"
SWITCHES, SATURATION = "switches", "saturation"
TOO_LITTLE = f"fewer than {FEWEST_TRIALS} usable trials, or nothing that varies beyond the drift and the controls"


@dataclass(frozen=True, eq=False)
class PerTrial:
    """A number for each trial and channel."""

    trials: Trials
    at: At
    names: Sequence[str]
    values: Floats  # rows x channels
    unit: str | None
    control: Sequence[str]
    history: bool  # whether earlier outcomes are allowed for

    @property
    def wanted(self) -> Flags:
        """The rows that have the event."""
        return self.trials.step == 0 if self.at == "onset" else self.trials.ends_episode

    def controls(self) -> dict[str, Floats]:
        """Rows x regressors of each kind."""
        trials, at_outcome = self.trials, self.at == "outcome"
        found = {ASKED: controls_of(trials.table, self.control), SWITCHES: switches(trials, at_outcome)}
        found |= {CURVATURE: curvature_in(trials.reward)} if at_outcome else {}
        return found | ({HISTORY: earlier_outcomes(trials, at_outcome)} if self.history else {})

    def cohorts(self, terms: Mapping[str, Floats]) -> list[Cohort]:
        """On the trials that have every number."""
        complete = np.isfinite(np.column_stack([*terms.values(), controls_of(self.trials.table, self.control)])).all(
            axis=1
        )
        usable = self.wanted & self.trials.teaches & complete
        return cohorts_of(self.trials, self.names, np.isfinite(self.values), self.unit, usable)

    def moments(self, terms: Mapping[str, Floats]) -> list[Moments]:
        """Of the units that can be analysed."""
        return moments_by_trial(self.trials, self.cohorts(terms), self.values, terms, self.controls())


@dataclass(frozen=True, eq=False)
class Continuous:
    """A trace, and the events that it may respond to."""

    plain: PerTrial  # the mean over the whole window
    stretches: list[Stretch]
    event: str
    edges: Floats
    others: list[str]  # columns of the trials with the times of further events
    trains: list[str]  # columns of the trace that count further events
    covariates: list[str]  # columns of the trace to control for
    bases: dict[str, Floats] = field(default_factory=dict)  # of each event's kernels

    @classmethod
    def of(
        cls, table: pd.DataFrame, plain: PerTrial, event: str, edges: Floats, events: Sequence[str] | None
    ) -> "Continuous":
        """`plain` has no values yet. A control or an event that the trials lack is a column of the trace."""
        trials, named = plain.trials, other_times(plain.trials, event) if events is None else [*events]
        trains, covariates = (
            [n for n in own if n not in trials.table and n in table] for own in (named, plain.control)
        )
        stretches = binned(table, [*plain.names, *trains, *covariates], trials, event, edges)
        others, control = (
            [n for n in named if n not in (*trains, event)],
            [n for n in plain.control if n not in covariates],
        )
        found = cls(replace(plain, control=control), stretches, event, edges, others, trains, covariates)
        found.bases.update({name: found._basis_of(name) for name in (event, *others, *trains)})
        return replace(found, plain=found.between(0, len(edges) - 1, baseline=False))

    @property
    def centres(self) -> Floats:
        """Of the lags, in seconds."""
        return np.round((self.edges[1:] + self.edges[:-1]) / 2, 9)

    def between(self, first: int, stop: int, baseline: bool = True) -> PerTrial:
        """The mean over some lags, less that over any earlier ones that precede the event."""
        seconds, count = seconds_in(self.plain.trials.table, self.event) + self.edges[0], len(self.plain.names)
        values = around(self.stretches, seconds, np.arange(first, stop), count)
        if baseline and len(before := np.flatnonzero(self.centres[:first] < 0)):
            values -= around(self.stretches, seconds, before, count)
        return replace(self.plain, values=values)

    def _delay_of(self, name: str) -> float | None:
        """From the event to another, if that hardly varies, so that their responses overlap alike on every trial."""
        if name not in self.others:
            return None
        apart = seconds_in(self.plain.trials.table, name) - seconds_in(self.plain.trials.table, self.event)
        low, middle, high = np.nanquantile(apart, [0.1, 0.5, 0.9])
        return float(middle) if high - low < 3 * (self.edges[1] - self.edges[0]) else None

    def _basis_of(self, name: str) -> Floats:
        """An event at a fixed delay keeps only the lags that lie outside the window."""
        basis = kernel_basis(lags := len(self.edges) - 1, self.edges[1] - self.edges[0])
        if (delay := self._delay_of(name)) is None:
            return basis
        seconds = self.centres + delay
        return basis[:lags, :lags][:, (seconds < self.edges[0]) | (seconds > self.edges[-1])]

    def moments(self, terms: Mapping[str, Floats], expectation: str) -> list[Moments]:
        """Every term modulates the event. Reward and the expectation modulate the others too."""
        plain, trials, cohorts = self.plain, self.plain.trials, self.plain.cohorts(terms)
        usable = np.zeros(len(trials), bool)
        usable[np.concatenate([each.rows for each in cohorts] or [np.zeros(0, int)])] = True
        controls = {ITSELF: np.ones(len(trials)), "a trial that is left out": 1.0 * (plain.wanted & ~usable)}
        controls |= {"another step": 1.0 * ~plain.wanted} | {
            f"{kind} {place}": _centred(column, usable, trials)
            for kind, columns in {
                ASKED: controls_of(trials.table, plain.control),
                CURVATURE: curvature_in(trials.reward),
                SWITCHES: switches(trials, plain.at == "outcome"),
                SATURATION: leftovers(trials, seconds_in(trials.table, self.event)),
            }.items()
            for place, column in enumerate(columns.T)
        }
        own = {name: _centred(term, usable, trials) for name, term in terms.items()}
        heights = {self.event: own | {name: each for name, each in controls.items() if each.any()}}
        heights |= {n: {f"{n}: {k}": (controls | own)[k] for k in (ITSELF, "reward", expectation)} for n in self.others}
        seconds = {name: seconds_in(trials.table, name) + self.edges[0] for name in heights}
        subject = spans(trials.subject_starts)

        def moments_of(cohort: Cohort) -> Moments | None:
            number = subject[cohort.rows[0]]
            mine = [each for each in self.stretches if subject[each.rows][0] == number]
            events = [
                Event(
                    [_once(s.bin_at(seconds[name][s.rows]), usable[s.rows]) for s in mine],
                    {k: [h[s.rows] for s in mine] for k, h in by_term.items()},
                    self.bases[name],
                )
                for name, by_term in heights.items()
                if self.bases[name].size
            ]
            events += [self._train(name, mine) for name in self.trains]
            always = tuple(name for event in events for name in event.heights if name not in terms) + tuple(
                self.covariates
            )
            encoding = Encoding(cohort.subject, number, mine, events, self.covariates, always, len(self.centres))
            return (
                encoding.moments(cohort.channels, cohort.units, cohort.rows)
                if len(cohort.rows) >= FEWEST_TRIALS
                else None
            )

        return [each for each in across_cores(moments_of, cohorts) if each]

    def _train(self, name: str, stretches: Sequence[Stretch]) -> Event:
        counts = [np.nan_to_num(each.values[:, len(self.plain.names) + self.trains.index(name)]) for each in stretches]
        bins, lead = [np.flatnonzero(each) for each in counts], round(self.edges[0] / stretches[0].width)
        heights = [each[at] / np.abs(each[at]).min(initial=np.inf) for each, at in zip(counts, bins, strict=True)]
        return Event([1.0 * (at + lead) for at in bins], {f"{name}: {ITSELF}": heights}, self.bases[name])

    def notes(self) -> list[Note]:
        """On what was modelled."""
        events, fixed = (
            [self.event, *self.others, *self.trains],
            [n for n in self.others if self._delay_of(n) is not None],
        )
        text = f"The trace is modelled as a sum of responses to {joined(events)}, with their tails."
        text += f" It is controlled for {joined(self.covariates)}." * bool(self.covariates)
        doubt = (
            f"The delay between {self.event} and {joined(fixed)} is fixed, so whatever falls into the window is "
            f"counted as a response to {self.event}."
        )
        return [Note(text, "assumed", "events"), *[Note(doubt, "doubt", "events")] * bool(fixed)]


def _once(bins: Floats, usable: Flags) -> Floats:
    """The steps of a trial may repeat its time, which is then one event: that of the step which is used."""
    order = np.argsort(~usable, kind="stable")
    repeated = pd.Series(bins[order]).duplicated().to_numpy()[np.argsort(order)]
    return np.where(repeated, np.nan, bins)


def _centred(values: Floats, usable: Flags, trials: Trials) -> Floats:
    """Within each session, and 0 on the trials that are not used."""
    own = pd.Series(np.where(usable, values, np.nan))
    return (own - own.groupby(spans(trials.session_starts)).transform("mean")).fillna(0).to_numpy()


def channels_in(trials: Trials, names: Sequence[str]) -> Floats:
    """Rows x recorded columns."""
    return np.column_stack([numbers_in(trials.table, name) for name in names])


def left_out(recording: PerTrial, moments: Sequence[Moments]) -> list[Note]:
    """Notes on the units and subjects that could not be analysed."""
    used = {(each.subject, unit) for each in moments for unit in each.units}
    every = cohorts_of(
        recording.trials, recording.names, np.isfinite(recording.values), recording.unit, recording.wanted
    )
    skipped = [
        f"{unit} of subject {each.subject}" for each in every for unit in each.units if (each.subject, unit) not in used
    ]
    recorded = {each.subject for each in every}
    without = [str(subject) for subject in recording.trials.table["subject"].unique() if subject not in recorded]
    return [
        *[Note(f"Left out, with {TOO_LITTLE}: {listed(skipped)}.", "absent", "units")] * bool(skipped),
        *[Note(f"These subjects have no recording: {listed(without)}.", "absent", "subjects")] * bool(without),
    ]
