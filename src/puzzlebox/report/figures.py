"""Every figure of the report. Each takes a result and, if you like, Matplotlib axes, and returns the axes."""

from puzzlebox.report.behavior_figures import (
    choice_shares,
    history_kernels,
    learning_curve,
    matching,
    psychometric,
    response_times,
    reversal_curve,
    survivor_curves,
    times_over_learning,
    two_step_stays,
)
from puzzlebox.report.effect_figures import by_group, course, effects, mechanisms, strategies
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
    "psychometric",
    "recovery",
    "rescaled_stays",
    "response_times",
    "reversal_curve",
    "strategies",
    "survivor_curves",
    "times_over_learning",
    "two_step_stays",
]
