"""Every figure of the report. Each takes a result and, if you like, Matplotlib axes, and returns the axes."""

from puzzlebox.report.behavior_figures import (
    choice_shares,
    history_kernels,
    learning_curve,
    matching,
    reversal_curve,
    survivor_curves,
    two_step_stays,
)
from puzzlebox.report.effect_figures import by_group, course, effects, mechanisms
from puzzlebox.report.model_figures import check, comparison, confusion, parameter, recovery, rescaled_stays

__all__ = [
    "by_group",
    "check",
    "choice_shares",
    "comparison",
    "confusion",
    "course",
    "effects",
    "history_kernels",
    "learning_curve",
    "matching",
    "mechanisms",
    "parameter",
    "recovery",
    "rescaled_stays",
    "reversal_curve",
    "survivor_curves",
    "two_step_stays",
]
