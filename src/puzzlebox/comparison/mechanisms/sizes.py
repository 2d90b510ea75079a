"""How large a mechanism is in the typical subject, or could still be."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from puzzlebox.arrays import Floats
from puzzlebox.comparison.mechanisms.family import Family, Question, difference_of
from puzzlebox.core.parameter import from_link, to_link
from puzzlebox.inference.hierarchical.empirical_bayes import EmpiricalBayes
from puzzlebox.inference.hierarchical.group_table import QUANTILES

_STUDIES, _SUBJECTS = 1000, 20  # the latter come in mirrored pairs


def subjects_drawn(family: Family, fit: EmpiricalBayes, seed: int) -> dict[str, Floats]:
    """For each entry, draws of the group x subjects from it. A lone subject stands for itself."""
    generator, solution, space = np.random.default_rng(seed), fit.solution, fit.posterior.likelihood.space
    subjects = family.data.table["subject"].nunique()
    if len(fit.points) == 1:
        points = generator.multivariate_normal(fit.points[0], solution.unit_covariances[0], (_STUDIES, 1))
    else:
        spreads = generator.multivariate_normal(solution.vector, np.linalg.inv(solution.expected_hessian), _STUDIES)
        standard = generator.normal(size=(_SUBJECTS, len(solution.vector)))
        means = solution.draw_coefficients(generator, _STUDIES)[..., 0]
        if subjects > 1:  # where sessions are the units, they count for no more than their subjects
            means += (np.sqrt(len(fit.points) / subjects) - 1) * (means - means.mean(axis=0))
        apart = np.exp(spreads)[:, None] * np.concatenate([standard, -standard])
        points = means[:, None] + apart
    values = np.moveaxis(space.complete(fit.posterior.to_values(points)), -1, 0)
    drawn = {entry.name: own for entry, own in zip(space.entries, values, strict=True)}
    for entry in (entry for entry in space.entries if difference_of(entry.name) in drawn):
        other = next(each.absent for each in family.model.embodied() if each.parameter == entry.name)
        linked = to_link(drawn[str(other)], entry.low, entry.high) + drawn[difference_of(entry.name)]
        drawn[entry.name] = from_link(linked, entry.low, entry.high)
    return drawn


def size_of(question: Question, family: Family, drawn: Mapping[str, Floats]) -> tuple[str, float, float, float]:
    """What is measured, and its median over subjects with a 95% interval. Of a vector, that of its largest entry."""
    if not (size := question.size):
        return "", np.nan, np.nan, np.nan
    space = family.whole.space

    def largest(name: str) -> str:
        return max((space.entries[at].name for at in space.positions(name)), key=lambda n: np.abs(drawn[n]).mean())

    if space.knows(size):
        each = drawn[size := largest(size)]
    else:
        names = {name: largest(name) for name in re.findall(r"\w+", size) if space.knows(name)}
        flat = pd.eval(size, local_dict={name: drawn[own].ravel() for name, own in names.items()}, engine="python")
        each, size = np.reshape(flat, (_STUDIES, -1)), re.sub(r"\w+", lambda word: names.get(word[0], word[0]), size)
    estimate, lower, upper = np.quantile(np.median(each, axis=1), QUANTILES)
    return size, estimate, lower, upper


def size_if_absent(question: Question, family: Family) -> float:
    """Where its size would be."""
    return 0.0 if question.first.size else family.absent_value(question.first)
