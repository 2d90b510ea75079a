import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

from puzzlebox import behavior
from puzzlebox.data import read

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def trials(choice, reward, read_options=None, **columns):
    choice = [None if label == "_" else label for label in choice]
    return read(pd.DataFrame({"choice": choice, "reward": reward, **columns}), **(read_options or {}))


def test_stays_skip_misses_forced_trials_and_session_boundaries():
    data = trials("aab_bbaa", [1, 0, 1, None, 0, 1, 1, 0], session=[1] * 6 + [2] * 2, forced=[0, 0, 0, 0, 0, 1, 0, 0])
    row = behavior.win_stay(data).iloc[0]
    assert (row.n_wins, row.n_losses, row.win_stay, row.lose_shift) == (2, 1, 1, 1)


def test_each_state_has_its_own_history_and_its_own_idea_of_a_win():
    data = trials("abababba", [1, 0, 1, 0, 0, -1, 0, 0], state=["gain", "loss"] * 4)
    row = behavior.win_stay(data).iloc[0]
    assert (row.n_wins, row.n_losses, row.win_stay, row.lose_shift) == (4, 2, 1, 1)


def test_a_win_is_relative_where_all_payoffs_have_one_sign():
    data = trials("aabb" * 2, [55, 45, 55, 45, -1, -9, -1, -9], session=[1] * 4 + [2] * 4)
    row = behavior.win_stay(data).iloc[0]
    assert (row.n_wins, row.n_losses, row.win_stay, row.lose_shift) == (4, 2, 1, 1)


def test_a_choice_that_is_not_offered_again_is_no_switch():
    data = trials("abbc", [1, 1, 0, 1], available=["a|b", "b|c", "b|c", "b|c"])
    assert behavior.win_stay(data).iloc[0].stay == 0.5


def test_an_option_never_chosen_has_a_share_of_zero():
    shares = behavior.choice_shares(trials("aaabcc", [1, 0, 1, 0, 1, 1], subject=[1, 1, 1, 1, 2, 2]))
    assert list(shares["share"]) == [0.75, 0.25, 0, 0, 0, 1]


def test_learning_curve_weights_subjects_equally():
    data = trials("ab" + "aa" + "bb", [0, 1] * 3, subject=[1] * 4 + [2] * 2, session=[1, 1, 2, 2, 1, 1])
    curve = behavior.learning_curve(data).query("measure == 'share_b'")
    assert (list(curve["trial"]), list(curve["mean"])) == ([1, 2], [0.5, 0.75])
    assert list(curve["standard_error"]) == approx([0.5, 0.25])


def test_reversals_are_aligned_and_do_not_cross_sessions():
    p_a = np.array([0.8] * 6 + [0.2] * 6 + [0.8] * 3)
    data = trials("aaaaaa" + "aabbbb" + "bbb", [0, 1, 1] * 5, p_a=p_a, p_b=1 - p_a, session=[1] * 12 + [2] * 3)
    curve = behavior.reversal_curve(data)
    assert dict(zip(curve["trial"], curve["mean"], strict=True)) == {trial: trial >= 2 for trial in range(-6, 6)}


def test_kernels_of_an_income_filter_are_its_exponential_weights():
    rng, rate, gain = np.random.default_rng(1), 0.5, 4.0
    income, rows = np.zeros(2), []
    for draw, luck in rng.random((12_000, 2)):
        choice = int(draw < expit(gain * (income[1] - income[0])))
        income += rate * ((luck < 0.4) * (np.arange(2) == choice) - income)
        rows.append(("ab"[choice], 10 * (luck < 0.4)))
    kernels = behavior.history_kernels(trials(*zip(*rows, strict=True)))
    expected = np.r_[gain * rate * (1 - rate) ** np.arange(10) / 10, np.zeros(10)]
    assert (np.abs(kernels["weight"] - expected) < 0.85 * (kernels["upper"] - kernels["lower"])).all()
    assert kernels["lower"][0] > 0.17


def test_kernels_for_three_options_agree_with_a_direct_fit():
    rng = np.random.default_rng(2)
    choice, reward, session = rng.integers(3, size=300), rng.integers(2, size=300), np.arange(300) // 10
    last = np.eye(3)[np.roll(choice, 1)] * (np.arange(300) % 10 > 0)[:, None]

    def cost(w):
        logits = last * (w[0] * np.roll(reward, 1)[:, None] + w[1]) + [0, *w[2:]]
        return -log_softmax(logits, axis=1)[np.arange(300), choice].sum()

    kernels = behavior.history_kernels(trials(choice, reward, session=session), lags=1)
    assert list(kernels["weight"]) == approx(minimize(cost, np.zeros(4)).x[:2], abs=2e-3)


def test_two_step_stays_find_each_subjects_common_transitions():
    rng, rows = np.random.default_rng(3), []
    for subject in (0, 1):
        choice = 0
        for trial in range(120):
            common, reward = rng.random() < 0.75, int(rng.random() < 0.5)
            rows.append((subject, trial, choice + 1, (choice ^ subject ^ (not common)) + 1, rng.integers(1, 3), reward))
            choice = choice if common == reward else 1 - choice
    data = read(pd.DataFrame(rows, columns=["subject", "trial", "choice1", "state2", "choice2", "reward"]))
    assert list(behavior.two_step_stays(data)["stay"]) == [1, 0, 0, 1] * 2
    assert list(behavior.statistics(data)["reward_by_transition"]) == [2, 2]


def test_first_outcome_effect_by_hand():
    data = trials("rrrs" + "srss", [4, 0, 0, 1, 1, 0, 1, 1], subject=[1] * 4 + [2] * 4)
    row = behavior.first_outcome_effect(data).squeeze()
    assert (row.option, row.after_high, row.after_low) == ("r", approx(2 / 3), 0)


def test_first_outcome_effect_is_refused_when_problems_differ_between_subjects():
    rng = np.random.default_rng(4)
    subject, choice = np.arange(1000) // 10, np.arange(1000) % 2
    data = trials(choice, rng.normal(size=(100, 2))[subject, choice] + rng.normal(0, 0.3, 1000), subject=subject)
    with pytest.raises(behavior.NotApplicableError, match="not the same problem"):
        behavior.first_outcome_effect(data)


def test_switching_after_surprise_by_hand():
    table = behavior.switching_after_surprise(trials("aaaab", [0, 0, 0, 9, 1]))
    assert table[["surprise", "switch", "n_trials"]].to_numpy().tolist() == [
        ["as expected", 0, 2],
        ["much better", 1, 1],
    ]


def test_choice_rule_recovers_plateaus():
    rng, size = np.random.default_rng(5), 3000
    first, payoffs = rng.integers(2, size=size), rng.normal(size=(size, 3))
    better = np.where(payoffs[:, 0] > payoffs[:, 1], first, 1 - first)
    choice = np.column_stack([first, 1 - first, better ^ (rng.random(size) < 0.2)])
    rule = behavior.choice_rule(trials(choice.ravel(), payoffs.ravel(), subject=np.repeat(np.arange(size), 3)))
    assert list(rule["share"]) == approx([0.2] * 4 + [0.8] * 4, abs=0.07)


def test_probability_matching_keeps_maximizers():
    reward = [1, 1, 0, 1, 0, 1, 1, 1, 1, 0, 1, 1]
    table = behavior.probability_matching(trials("aababa" + "aaaaaa", reward, subject=[1] * 6 + [2] * 6))
    assert (list(table["better_option"]), list(table["late_share"])) == (["a", "a"], [0.5, 1])


ROW = st.tuples(st.sampled_from("aabbc_"), st.sampled_from([0, 1, 1, None]), *[st.integers(0, 1)] * 5)


@given(st.lists(ROW, max_size=25), st.sets(st.sampled_from(["subject", "session", "state", "forced", "p_a"])))
def test_any_small_table_is_described_and_its_stays_agree_with_a_loop(rows, kept):
    names = ["choice", "reward", "subject", "session", "state", "forced", "p_a"]
    table = pd.DataFrame([("a", 0, 0, 0, 0, 0, 0), ("b", 1, 0, 0, 0, 0, 0), *rows], columns=names)
    table = table.assign(choice=table["choice"].mask(table["choice"] == "_"), p_b=0.5, p_c=0.1, available="a|b|c")
    table = table.assign(**dict.fromkeys(set(names[2:]) - kept, 0))
    last, stays = {}, []
    for row in table.query("subject == 0").itertuples():
        before, last[row.session, row.state] = last.get((row.session, row.state)), row.choice
        if not (pd.isna(before) or pd.isna(row.choice) or row.forced):
            stays.append(before == row.choice)
    description = behavior.describe(table, options=list("abc"), empty_reward="none")
    assert description.summary["stay"][0] == approx(np.mean(stays))
    assert all(behavior.meaning(name) for name in behavior.statistics(description.data))


def test_an_absent_table_says_why():
    description = behavior.describe(trials("abab", [1, -1, 1, 1]))
    with pytest.raises(AttributeError, match="some rewards are negative"):
        _ = description.matching
    assert any(note.startswith("No matching:") for note in description.notes)


def test_one_stray_loss_does_not_turn_every_omission_into_a_win():
    row = behavior.win_stay(trials("a" * 61, [1, 0] * 29 + [-1, 1, 0])).iloc[0]
    assert (row.n_wins, row.n_losses) == (30, 30)


def test_the_intervals_of_kernels_cover_the_truth():
    generator, size = np.random.default_rng(0), 40 * 300
    coins = trials(generator.choice(["a", "b"], size), generator.integers(0, 2, size), subject=np.arange(size) // 300)
    kernels = behavior.history_kernels(coins, lags=5)
    assert ((kernels["lower"] < 0) & (kernels["upper"] > 0)).mean() == approx(0.95, abs=0.03)
    assert list(kernels["weight"] - kernels["lower"]) == approx(list(kernels["upper"] - kernels["weight"]))


def test_intervals_of_pooled_trials_allow_for_subjects_who_differ():
    generator, subject = np.random.default_rng(0), np.arange(12 * 400) // 400
    choice = np.where(generator.random(len(subject)) < np.where(subject % 2, 0.5, 0.97), "a", "b")
    data = trials(choice, generator.normal(size=len(subject)), subject=subject)
    row = behavior.switching_after_surprise(data).query("option == 'a' and surprise == 'better'").iloc[0]
    if_independent = 2 * 1.96 * np.sqrt(row["switch"] * (1 - row["switch"]) / row["n_trials"])
    assert row["upper"] - row["lower"] > 3 * if_independent
