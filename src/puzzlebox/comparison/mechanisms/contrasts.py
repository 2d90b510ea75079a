"""Each mechanism's evidence: the group's log evidence with it, minus that without it."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from puzzlebox.comparison.mechanisms.family import DIMMED, Family, Question
from puzzlebox.core.mechanism import LEARNING
from puzzlebox.errors import PuzzleboxError
from puzzlebox.inference.hierarchical.scoring import ScoredGroup, scored_group
from puzzlebox.parallel.threads import across_cores
from puzzlebox.progress import track

STRONG = 3.0  # in log evidence: a Bayes factor of 20
_MOST_DOUBLINGS = 3  # of the importance sample, where its noise could change a verdict
_BEYOND_DOUBT = 30.0
_MOST_SAVED = 10.0  # in log evidence, as a rule, by dropping a mechanism that is not there
_SUSPICIOUS = 5.0  # how much more it may cost to drop several mechanisms than each

Lacking = frozenset[Question]


@dataclass(frozen=True)
class Contrasts:
    """The nested models of a family, each fitted once and known by what it lacks."""

    family: Family
    seed: int
    fits: dict[Lacking, ScoredGroup] = field(default_factory=dict)

    def dropping(self, question: Question) -> Lacking:
        """It, and what is `within` it. But without learning a model keeps everything, and only sees no rewards."""
        inner = (each for each in self.family.questions if each.first.within == question.first.name != LEARNING)
        return frozenset([question, *inner])

    def fit(self, lacking: Lacking, like: Lacking | None = None, to_match: float = -np.inf) -> ScoredGroup:
        """Starting from the fit of another."""
        if lacking not in self.fits:
            starts = None if like is None else self.fits[like].starts
            self.fits[lacking] = scored_group(self.family.without(lacking), self.seed, starts, to_match)
            if not np.isfinite(self.fits[lacking].evidence()[0]):
                raise PuzzleboxError(
                    f"The likelihood of {self.family.model.name} is not a number for some subjects. `fit` shows where."
                )
        return self.fits[lacking]

    def _fit_all(self, activity: str, pairs: Iterable[tuple[Lacking, Lacking]], against: Lacking | None = None) -> None:
        wanted, to_match = (
            list(dict(pairs).items()),
            -np.inf if against is None else self.fits[against].empirical.solution.log_posterior,
        )
        done = across_cores(lambda pair: self.fit(*pair, to_match), wanted)
        for _ in track(activity, wanted):
            next(done)

    def gain(self, larger: list[Lacking], smaller: list[Lacking]) -> float:
        """Of some models over as many others, all equally likely beforehand."""
        for doubling in range(_MOST_DOUBLINGS + 1):
            sides = [np.array([self.fits[each].evidence() for each in side]) for side in (larger, smaller)]
            gain = float(np.subtract(*(np.logaddexp.reduce(side[:, 0]) for side in sides)))
            leaders = [models[side[:, 0].argmax()] for models, side in zip((larger, smaller), sides, strict=True)]
            noise = np.sqrt(sum(side[side[:, 0].argmax(), 1] for side in sides))
            if abs(gain - STRONG) > 4 * noise:
                break
            for each in leaders:
                if len(self.fits[each].log_weights) <= 1 << doubling < 1 << _MOST_DOUBLINGS:
                    self.fits[each].sample()
        return gain

    @cached_property
    def rivals(self) -> Lacking:
        """The pliable mechanisms, which the first fit lacks."""
        return frozenset(each for each in self.family.questions if each.first.rival)

    @cached_property
    def base(self) -> Lacking:
        """What the model that all contrasts start from lacks: the rivals that are not shown."""
        lacking = self.rivals
        self.fit(lacking)
        order = [each for each in self.family.questions if each in lacking]
        while order:
            self._fit_all("Trying the pliable mechanisms", ((lacking - {each}, lacking) for each in order))
            gains = {each: self.gain([lacking - {each}], [lacking]) for each in order}
            if max(gains.values()) <= STRONG:
                order = [each for each in self.family.questions if each in lacking] * (len(order) < len(lacking))
                continue
            lacking -= {max(gains, key=gains.__getitem__)}
            hopeful = [each for each in order if each in lacking and gains[each] > 0]
            order = hopeful or [each for each in self.family.questions if each in lacking]
        return lacking

    def holder_of(self, question: Question) -> ScoredGroup:
        """The fit that says how large a mechanism is."""
        return self.fits[self.base - {question}]

    def _fit_nested(self) -> None:
        """A smaller model that does far better than the whole has come upon a higher optimum, which all then share."""
        base, nested = (
            self.base,
            [self.base | self.dropping(each) for each in self.family.questions if each not in self.base],
        )
        self._fit_all("Testing mechanisms", ((each, base) for each in nested), base)
        best, before = (
            max(nested[1:] or [base], key=lambda each: self.fits[each].evidence()),
            self.fits[base].evidence()[0],
        )
        if self.fits[best].evidence()[0] > before + _MOST_SAVED:
            again = scored_group(self.family.without(base), self.seed, self.fits[base].starts | self.fits[best].starts)
            if again.evidence()[0] > before + STRONG:
                self.fits.clear()
                self.fits[base] = again
                self._fit_all("Trying the pliable mechanisms", ((base - {each}, base) for each in base))
                self._fit_nested()

    @cached_property
    def log_evidence(self) -> dict[Question, float]:
        """For each mechanism. One that would be present must also hold out against each rival that is not."""
        base, questions = self.base, self.family.questions
        self._fit_nested()
        found = {
            each: self.gain([base - {each}], [base | self.dropping(each) if each not in base else base])
            for each in questions
        }
        if found[learning := questions[0]] < _BEYOND_DOUBT:
            self.fit(dimmed := base | {Question((DIMMED,))}, base | {learning})
            found[learning] = self.gain([base, dimmed], [base | {learning}] * 2)
        sides = [base, *(base - {rival} for rival in questions if rival in base)]
        claims = [each for each in questions[1:] if found[each] > STRONG and each not in base]
        # A claim that is still beyond doubt with all the rivals at once need not meet each of them.
        sure = {each: self.dropping(each) for each in claims if found[each] > _BEYOND_DOUBT and len(base) > 1}
        self._fit_all("Challenging them", ((lacking, base | lacking) for lacking in sure.values()), base)
        gains = {each: self.gain([base] * 2, [lacking, base | lacking]) for each, lacking in sure.items()}
        found |= (kept := {e: gain - e.first.handicap for e, gain in gains.items() if gain > _BEYOND_DOUBT})
        claims = [each for each in claims if each not in kept]
        without = {each: [side | self.dropping(each) for side in sides] for each in claims}
        self._fit_all("Challenging them", ((side, own[0]) for own in without.values() for side in own), base)
        return found | {each: self.gain(sides, without[each]) - each.first.handicap for each in claims}

    @cached_property
    def present(self) -> list[Question]:
        """Those with strong evidence, as far as what they are `within` has it too."""
        shown = [each for each, evidence in self.log_evidence.items() if evidence > STRONG]
        while len(kept := self.meaningful(shown, shown)) < len(shown):
            shown = kept
        return shown

    def meaningful(self, questions: Iterable[Question], shown: Collection[Question]) -> list[Question]:
        """Those that are `within` nothing, or something shown. A rival only qualifies others, so it needs one."""
        names, alone = {each.first.name for each in shown}, all(each.first.rival for each in shown)
        moot = {each.first.name for each in self.family.questions} - names
        return [each for each in questions if each.first.within not in moot and not (alone and each.first.rival)]

    @cached_property
    def alternatives(self) -> list[list[tuple[Question, ...]]]:
        """Sets of mechanisms, best first, that stand in for each other: none is shown, though one is needed.

        Each comes with whatever it needs of those `within` it.
        """
        questions = self.family.questions
        lacking, found = frozenset(questions[1:]).difference(self.present), list[list[tuple[Question, ...]]]()
        self.fit(lacking, self.base)
        saved = sum(min(self.log_evidence[each], 0) for each in lacking - self.base)
        while self.gain([self.base], [lacking]) > saved + _SUSPICIOUS:
            kept = [*self.present, *(each for own in found for each in own[0])]
            order = self.meaningful((each for each in questions if each in lacking), kept)
            tried: list[tuple[Question, ...]] = [(each,) for each in order]
            tried += [(each, inner) for each in order for inner in self.dropping(each) - {each}]
            self._fit_all("Seeking what is missing", ((lacking - {*each}, lacking) for each in tried))
            gains = {each: self.gain([lacking - {*each}], [lacking]) for each in tried}
            merits = {each: gain - each[0].first.handicap for each, gain in gains.items()}
            least = max(STRONG, max(merits.values(), default=0) - STRONG)
            needed = sorted((each for each in tried if gains[each] > least), key=lambda each: -merits[each])
            if not needed:
                break
            found.append([each for place, each in enumerate(needed) if all(each[0] != e[0] for e in needed[:place])])
            lacking, saved = lacking - {*needed[0]}, saved - min(self.log_evidence[needed[0][0]], 0)
        return found
