"""Model-free summaries of behaviour. `describe` gives all that suit the data; each is also a function of its own."""

from puzzlebox.behavior.common import NotApplicableError
from puzzlebox.behavior.description import Description, describe
from puzzlebox.behavior.event_summaries import (
    adaptation,
    changeovers,
    cumulative_records,
    session_shares,
    stay_durations,
    survivor_curves,
)
from puzzlebox.behavior.experience import choice_rule, first_outcome_effect, switching_after_surprise
from puzzlebox.behavior.graded import psychometric, response_quantiles
from puzzlebox.behavior.history import history_kernels, two_step_stays, win_stay
from puzzlebox.behavior.learning import choice_shares, learning_curve, reversal_curve
from puzzlebox.behavior.matching import matching_law, matching_units, probability_matching
from puzzlebox.behavior.scalars import meaning, statistics

__all__ = [
    "Description",
    "NotApplicableError",
    "adaptation",
    "changeovers",
    "choice_rule",
    "choice_shares",
    "cumulative_records",
    "describe",
    "first_outcome_effect",
    "history_kernels",
    "learning_curve",
    "matching_law",
    "matching_units",
    "meaning",
    "probability_matching",
    "psychometric",
    "response_quantiles",
    "reversal_curve",
    "session_shares",
    "statistics",
    "stay_durations",
    "survivor_curves",
    "switching_after_surprise",
    "two_step_stays",
    "win_stay",
]
