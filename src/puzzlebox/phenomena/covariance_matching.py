"""Synapses that follow the covariance of reward and activity match, even where matching is not the best policy.

All three covariance rules match on two variable-interval schedules. Against a variable ratio they give the interval
schedule a third of their choices, as an actor-critic does, though a ninth would earn most. Policy gradient with a long
trace, which credits earlier choices too, leaves matching for the maximum.
"""

from matplotlib.figure import Figure

from puzzlebox.phenomena._checks import Check, above, near
from puzzlebox.phenomena._cohorts import by_trial, cohorts, course
from puzzlebox.planning.schedules import trial_matching_share, trial_maximizing_share
from puzzlebox.report.style import GREY

SOURCE = "Loewenstein & Seung (2006); Sakai & Fukai (2008)"

RULES = ("reward subtracted", "activity subtracted", "both subtracted")
CIRCUIT = {"reward_subtraction": [1, 0, 1], "activity_subtraction": [0, 1, 1], "plasticity": 0.01}
GRADIENT = {"trace_decay": 0.97, "actor_rate": 0.005, "baseline_rate": 0.002}
TRIALS = 40_000


def run(seed: int, figure: Figure) -> list[Check]:
    """Let each learner settle, and measure its choices in the second half."""
    intervals = cohorts("covariance", "baited(probabilities=(0.3, 0.1), block_length=0)", CIRCUIT, 10, TRIALS, seed)
    matching = trial_matching_share((0.3, 0.1))
    checks = [
        near(f"share of the richer of two intervals, {rule}", chose[:, TRIALS // 2 :].mean(axis=1), matching, 0.01)
        for rule, chose in zip(RULES, by_trial(intervals, intervals["choice"] == "a"), strict=True)
    ]

    matching, best = (share((0.1, 0.25), (True, False)) for share in (trial_matching_share, trial_maximizing_share))
    axes = figure.subplots()
    learners = (
        ("covariance", CIRCUIT, RULES, 10, matching),
        ("actor-critic", {"learning_rate": 0.01, "actor_rate": 0.01}, ("actor-critic",), 16, matching),
        ("olpomdp", GRADIENT, ("policy gradient with a long trace",), 32, best),
    )
    for model, settings, labels, size, expected in learners:
        table = cohorts(model, "vi-vr", settings, size, TRIALS, seed)
        for label, chose in zip(labels, by_trial(table, table["choice"] == "vi"), strict=True):
            axes.plot(*course(chose), label=label)
            # A trace that fades sees most of a choice's later effects, but not all.
            allowance = 0.03 if model == "olpomdp" else 0.01
            late = chose[:, TRIALS // 2 :].mean(axis=1)
            checks.append(near(f"share of the interval against a ratio, {label}", late, expected, allowance))
    income = by_trial(table, table["reward"])[0, :, TRIALS // 2 :].mean(axis=1)

    for share, label in ((matching, "matching"), (best, "most reward")):
        axes.axhline(share, color=GREY, linestyle=":")
        axes.text(TRIALS, share - 0.03, label, color=GREY, ha="right", va="top")
    axes.set(xlabel="trial", ylabel="share of choices on the interval schedule", ylim=(0, 0.75))
    axes.legend()
    return [*checks, above("reward per trial with the long trace, against that of matching", income, 0.25)]
