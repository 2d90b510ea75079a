"""More studies whose truth is known, in the form of `confounds.STUDIES`. Nothing here uses puzzlebox."""

import numpy as np
import pandas as pd
from confounds import PLAIN, Study, choices, in_groups, people, two_step
from scipy.special import expit, softmax


def played(rng, agent, subjects=30, trials=200, options=2, pays=(0.75, 0.25), block=40, shown=None):
    """`agent(good)` yields log odds for all subjects, and is sent their choices as masks and every option's payoff."""
    good, everyone, rows = rng.integers(0, options, subjects), np.arange(subjects), []
    names = np.array(list("abcd"))
    odds = next(agent)
    for trial in range(trials):
        good = (good + rng.integers(1, options, subjects)) % options if trial and trial % block == 0 else good
        choice = (rng.random((subjects, 1)) > softmax(odds, axis=1).cumsum(axis=1)[:, :-1]).sum(axis=1)
        payoffs = 1.0 * (rng.random((subjects, options)) < np.where(np.arange(options) == good[:, None], *pays))
        row = {
            "subject": everyone + 1,
            "trial": trial + 1,
            "choice": names[choice],
            "reward": payoffs[everyone, choice],
        }
        forgone = {f"reward_{name}": own for name, own in zip(names, payoffs.T, strict=False)} if shown else {}
        rows.append(pd.DataFrame(row | forgone))
        odds = agent.send((np.eye(options)[choice], payoffs))
    return pd.concat(rows).sort_values(["subject", "trial"], ignore_index=True)


def delta(rng, subjects=30, options=2, start=0.0, pace=None, sharpness=None, fading=0.0, forgone=0.0, win_stay=0.0):
    """`pace(rate, times chosen)` and `sharpness(trial)` make those change. Unchosen values fade towards the start."""
    own = {name: values[:, None] for name, values in people(rng, subjects).items()}
    value, tries, last, trial = np.full((subjects, options), start), np.zeros((subjects, options)), 0.0, 0
    while True:
        chosen, payoffs = yield own["beta"] * (sharpness(trial) if sharpness else 1) * value + win_stay * last
        tries, trial, last = tries + chosen, trial + 1, chosen * (2 * payoffs - 1)
        rate = pace(own["rate"], np.maximum(tries, 1)) if pace else own["rate"]
        value = value + chosen * rate * (payoffs - value)
        value = value + (1 - chosen) * (fading * (start - value) + forgone * (payoffs - value))


def mirroring(rng, subjects=30):
    """The other option is taken to have paid the opposite."""
    own = {name: values[:, None] for name, values in people(rng, subjects).items()}
    value = np.full((subjects, 2), 0.5)
    while True:
        chosen, payoffs = yield own["beta"] * value
        won = (chosen * payoffs).sum(axis=1, keepdims=True)
        value = value + own["rate"] * np.where(chosen, 1, 0.7) * (np.where(chosen, won, 1 - won) - value)


def drifting_off(rng, subjects=30):
    """A plain learner that guesses for spells of about 20 trials, a sixth of the time."""
    learner, away = delta(rng, subjects), np.zeros(subjects, bool)
    odds = next(learner)
    while True:
        odds = learner.send((yield np.where(away[:, None], 0.0, odds)))
        away = rng.random(subjects) < np.where(away, 0.95, 0.01)


def inferring(rng, subjects=30):
    """Bayesian about which side is good."""
    belief, beta = np.full(subjects, 0.5), 3 * rng.lognormal(0, 0.3, subjects)
    while True:
        chosen, payoffs = yield np.column_stack([0 * belief, beta * (2 * belief - 1)])
        if_second = np.where(chosen[:, 1] == (chosen * payoffs).sum(axis=1), 0.75, 0.25)
        belief = belief * if_second / (belief * if_second + (1 - belief) * (1 - if_second))
        belief = 0.04 + 0.92 * belief


def daily_bias(rng):
    own = people(rng, 10)
    days = [choices(rng, 150, **own, bias=rng.normal(0, 0.6, 10)).assign(session=day) for day in range(6)]
    return Study(pd.concat(days, ignore_index=True), ("learning", "session-bias"), ("habit", *PLAIN))


def some_guess(rng):
    own = people(rng, 30)
    return Study(choices(rng, 200, rate=own["rate"], beta=own["beta"] * (np.arange(30) >= 8)), ("learning",), PLAIN)


def sounds(rng):
    """The louder of two sounds says which side pays, and nothing is learned."""
    first, second = rng.normal(size=(2, 3000))
    right = rng.random(3000) < expit(1.2 * (second - first) + np.repeat(rng.normal(0, 0.4, 6), 500))
    table = {"subject": np.arange(3000) // 500, "choice": np.where(right, "right", "left")}
    table |= {"reward": 1 * (right == (second > first)), "first_db": 70 + 8 * first, "second_db": 70 + 8 * second}
    return Study(pd.DataFrame(table), ("stimulus",), ("learning", "habit"))


def go_no_go(rng, pavlovian):
    own, everyone, rows = people(rng, 30, 0.2, 4), np.arange(30), []
    value, cue_value, go_bias = np.zeros((30, 4, 2)), np.zeros((30, 4)), rng.normal(0.5, 0.4, 30)
    for trial in range(200):
        cue = rng.integers(0, 4, 30)
        pull = value[everyone, cue, 1] - value[everyone, cue, 0] + pavlovian * cue_value[everyone, cue]
        go = (rng.random(30) < 0.03 + 0.94 * expit(own["beta"] * pull + go_bias)).astype(int)
        reward = 1.0 * ((go == cue % 2) == (rng.random(30) < 0.8)) - (cue >= 2)
        value[everyone, cue, go] += own["rate"] * (reward - value[everyone, cue, go])
        cue_value[everyone, cue] += own["rate"] * (reward - cue_value[everyone, cue])
        row = {"subject": everyone, "trial": trial, "state": cue, "choice": np.where(go, "go", "nogo")}
        rows.append(pd.DataFrame(row | {"reward": reward}))
    return pd.concat(rows).sort_values(["subject", "trial"], ignore_index=True)


def operant(rng, rate):
    """Six birds with stays of gamma-distributed length on two variable intervals, which swap twice in a session."""
    rows = []
    for subject, session in np.ndindex(6, 3):
        now, side, preference, armed = 0.0, 0, 0.3 * (subject % 3 - 1), np.zeros(2)
        while now < 900:
            rows.append((subject, session, now, "arrive", "ab"[side]))
            leaves = now + rng.gamma(2.5, 1.6 * np.exp((side - 0.5) * preference))
            while (paid := max(armed[side], now + 0.3)) < leaves:
                rows.append((subject, session, now := paid, "reward", "ab"[side]))
                armed[side] = now + rng.exponential(10 if side == (now // 300 + session) % 2 else 40)
                preference += rate * (side - expit(preference))
            now, side = leaves, 1 - side
        rows.append((subject, session, now, "end", None))
    return pd.DataFrame(rows, columns=["subject", "session", "time", "event", "option"])


def drug_on(rng, present=(), **treated_have):
    treated = np.arange(40) >= 20
    table = choices(rng, 300, **people(rng, 40), **{name: size * treated for name, size in treated_have.items()})
    return Study(in_groups(table, treated), present, ("learning_rate", "asymmetry"))


def drug_within(rng):
    """Each subject learns fast on one visit and slowly on the other."""
    own = people(rng, 14, beta=5)
    visits = [
        choices(rng, 200, rate=own["rate"] * factor, beta=own["beta"]).assign(session=drug, drug=drug)
        for factor, drug in ((1, "placebo"), (0.27, "treated"))
    ]
    return Study(pd.concat(visits, ignore_index=True), ("learning_rate",), ("habit", *PLAIN, "inverse_temperature"))


def sessions_differ(rng):
    days = [choices(rng, 150, **people(rng, 8, rate_sd=1.0)).assign(session=day) for day in range(4)]
    return Study(pd.concat(days, ignore_index=True), ("learning",), ("habit", *PLAIN))


def coins(rng):
    table = choices(rng, 200, rate=np.zeros(20), beta=0)
    return Study(table, absent=("learning", "habit", "side-bias", "last-choice"))


def laser_on_side(rng):
    """On a quarter of the trials it pulls to one side."""
    lit, learner = rng.random((201, 20, 1)) < 0.25, delta(rng, 20)

    def agent():
        odds = next(learner)
        for on in lit:
            odds = learner.send((yield odds + on * [0, 1.0]))

    table = played(rng, agent(), 20).assign(drug=lit[:200].transpose(1, 0, 2).ravel().astype(int))
    return Study(table, ("bias_b",), ("learning_rate", "inverse_temperature"))


def plain(rng, trials=200, present=(), absent=PLAIN, **settings):
    return Study(choices(rng, trials, **people(rng, 30), **settings), ("learning", *present), absent)


def other(rng, agent, present=(), absent=PLAIN, **design):
    return Study(played(rng, agent, **design), ("learning", *present), absent)


FURTHER = {
    "plain": lambda rng: plain(rng, absent=(*PLAIN, "habit", "side-bias", "first-impression", "win-stay")),
    "lapses": lambda rng: plain(rng, lapse=0.2, absent=(*PLAIN, "habit", "disengagement")),
    "last-choice": lambda rng: plain(rng, 200, ("last-choice",), (*PLAIN, "habit"), habit=0.8, habit_rate=1.0),
    "unequal-rewards": lambda rng: plain(rng, sizes=(2.0, 1.0), habit=1.0, start=0.5),
    "daily-bias": daily_bias,
    "sessions-differ": sessions_differ,
    "coins": coins,
    "some-guess": some_guess,
    "forgetting-to-half": lambda rng: other(
        rng, delta(rng, start=0.5, fading=0.3), ("forgetting",), ("habit", "asymmetry", "fictive-learning"), trials=300
    ),
    "slowing-learning": lambda rng: other(rng, delta(rng, pace=lambda rate, tries: rate / 2 + 0.6 / tries**0.7)),
    "tiring": lambda rng: other(rng, delta(rng, sharpness=lambda trial: 1.4 - trial / 200)),
    "win-stay": lambda rng: other(rng, delta(rng, win_stay=0.8), ("win-stay",)),
    "first-impression": lambda rng: other(
        rng, delta(rng, 60, 4, 0.5, lambda rate, tries: np.where(tries == 1, 1, rate)), ("first-impression",),
        subjects=60, options=4, trials=100,
    ),
    "three-options": lambda rng: other(rng, delta(rng, options=3, start=0.3), absent=(*PLAIN, "habit"), options=3),
    "forgone-used": lambda rng: other(rng, delta(rng, forgone=0.25), ("forgone-payoffs",), shown=True),
    "forgone-ignored": lambda rng: other(rng, delta(rng, fading=0.2), absent=("forgone-payoffs",), shown=True),
    "fictive": lambda rng: other(rng, mirroring(rng), ("fictive-learning",), (*PLAIN, "habit")),
    "disengagement": lambda rng: other(rng, drifting_off(rng), ("disengagement",), (*PLAIN, "habit"), trials=300),
    "inference": lambda rng: other(rng, inferring(rng), ("hidden-state-inference",), trials=400),
    "model-free-forgetting": lambda rng: Study(
        two_step(rng, **people(rng, 30, 0.4, 5), forgetting=0.2), ("learning", "forgetting"), ("model-based",)
    ),
    "sounds": sounds,
    "pavlovian": lambda rng: Study(go_no_go(rng, 0.4), ("learning", "pavlovian-bias"), PLAIN),
    "go-bias": lambda rng: Study(go_no_go(rng, 0.0), ("learning", "side-bias"), ("pavlovian-bias", *PLAIN)),
    "operant-learning": lambda rng: Study(operant(rng, 0.3), ("learning", "timing"), ("forgetting",)),
    "operant-timing": lambda rng: Study(operant(rng, 0.0), ("timing",), ("learning", "habit")),
    "drug-on-lapses": lambda rng: drug_on(rng, lapse=0.25),
    "drug-on-forgetting": lambda rng: drug_on(rng, ("forgetting_rate",), forgetting=0.3),
    "drug-within": drug_within,
    "laser-on-side": laser_on_side,
}  # fmt: skip
