"""What is assumed about order, options and outcomes is held against the other columns. Every answer is followed."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax

import puzzlebox as pb

VALUES = {"learning_rate": 0.2, "inverse_temperature": 5.0, "initial_value": 0.0}


def bandit(choices="ab", rows=60, seed=0, **columns):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"choice": rng.choice(list(choices), rows), "reward": rng.integers(0, 2, rows)} | columns)


def same_trials(trials, frame):
    return trials.table["choice"].tolist() == frame["choice"].tolist() and (trials.reward == frame["reward"]).all()


@pytest.mark.parametrize(
    "clock",
    [
        {"key.started": np.arange(60) * 3.0},
        {"trials.thisN": np.arange(60)},
        {"Probe.OnsetTime": np.arange(60) * 3000 + 17},
        {"timestamp": pd.date_range("2024-03-14 23:58", periods=60, freq="7s").strftime("%m/%d/%Y %H:%M:%S")},
        {"time": pd.date_range("2024-03-14 23:58", periods=60, freq="7s").strftime("%H:%M:%S")},
    ],
)
def test_a_trial_column_that_is_not_the_order(answers, clock):
    frame = bandit(trial=np.random.default_rng(1).permutation(60), **clock)
    if "time" in clock:  # a time of day can be followed past midnight only in the order of the rows
        frame["time"] = frame["time"].str.replace(r"^23", "09", regex=True).str.replace(r"^00", "10", regex=True)
    by_clock, by_number = answers(frame, "runs backwards")
    assert same_trials(by_clock, frame) and same_trials(by_number, frame.sort_values("trial"))
    assert next(iter(clock)) in by_clock.table


@pytest.mark.parametrize("disorder", ["by reward", "shuffled", "newest first"])
def test_rows_that_are_not_in_the_order_of_their_onsets(answers, disorder):
    frame = bandit(onset=np.arange(60) * 4.0)
    given = {
        "by reward": frame.sort_values("reward", kind="stable"),
        "shuffled": frame.sample(frac=1, random_state=0),
        "newest first": frame[::-1],
    }[disorder]
    by_clock, by_row = answers(given, "onset runs backwards")
    assert same_trials(by_clock, frame) and same_trials(by_row, given)


def test_durations_restarts_and_placeholders_are_no_contradiction():
    rng, trial = np.random.default_rng(0), np.arange(60)
    frame = bandit(trial=trial, onset=trial % 20 * 4 + rng.random(60), choice_time=rng.random(60))
    frame = frame.assign(hold_time=trial // 5 - (trial == 32), feedback_onset=trial + 1.0, **{"loop.thisN": trial % 10})
    frame.loc[7, ["choice", "feedback_onset"]] = None, 0
    assert len(pb.read(frame)) == len(pb.read(frame.drop(columns="trial"))) == 60


def test_blocks_in_the_wrong_order_are_no_restart(answers):
    frame = bandit(block=np.repeat([2, 1], 30), trial=np.arange(60) % 30, onset=np.arange(60) + 1.0)
    assert same_trials(answers(frame, "runs backwards", reset_on="session")[0], frame)


@pytest.mark.parametrize(
    "form", ["%m_%d_%Y", "m1_%m%d%Y", "day %d.%m.%Y (am)", "%Y%m%d", "%d%m%y", "rig2-%Y-%m-%d", "%d%b%Y"]
)
def test_sessions_follow_the_dates_in_their_names(form):
    days = pd.to_datetime(["2023-11-30", "2023-12-29", "2024-01-02", "2024-01-23"])
    frame = bandit(session=np.repeat(days.strftime(form), 15), trial=np.arange(60))
    column = {"session": "session[dmy]"} if form == "%d%m%y" else {}
    assert same_trials(pb.read(frame[::-1], reset_on="subject", column=column), frame)


def test_dates_that_read_two_ways_in_file_names(save, tmp_path, answers):
    frames = [bandit(seed=seed) for seed in (1, 2)]
    save("m1_01022024.csv", frames[0])
    save("m1_02012024.csv", frames[1])
    day_first, month_first = answers(tmp_path, "day or the month", reset_on="subject")
    assert same_trials(day_first, pd.concat(frames[::-1])) and same_trials(month_first, pd.concat(frames))


def test_a_date_column_orders_named_sessions_and_can_contradict_numbered_ones(answers):
    dates = np.repeat(["2024-03-01", "2024-03-02"] * 2, 15)
    frame = bandit(subject=np.repeat([1, 2], 30), session=np.repeat(["saline", "drug", "drug", "saline"], 15))
    assert same_trials(pb.read(frame.assign(date=dates), reset_on="subject"), frame)
    as_listed = answers(frame, "have no order", reset_on="subject")[1]
    assert same_trials(as_listed, frame) and same_trials(pb.read(pb.convert(as_listed)[::-1]), frame)
    frame = bandit(session=np.repeat([2, 1], 30), date=np.sort(dates))
    by_date, by_number = answers(frame, "session 2 of subject 1 came before 1")
    assert same_trials(by_date, frame) and same_trials(by_number, frame.sort_values("session", kind="stable"))


@pytest.mark.parametrize(("options", "stray", "rows"), [("fj", "escape", 12), ("fj", "k", 60), ("12", "3", 2000)])
def test_a_stray_key_is_no_option(answers, options, stray, rows):
    frame = bandit(options, rows)
    frame.loc[5] = stray, 1
    missed, real = answers(frame, "stray key")
    assert missed.options == tuple(options) and missed.choice[5] == -1 and len(real.options) == 3


def test_a_key_that_one_subject_alone_presses_is_asked_about(answers):
    frame = pd.concat(bandit("fjk" if seed == 0 else "fj", seed=seed, subject=seed) for seed in range(5))
    assert answers(frame, r"Choice k ")[0].options == ("f", "j")


def test_a_poor_arm_and_a_deck_that_never_lost_are_options():
    frame = bandit("ABC", 100)
    frame.loc[[3, 9], "choice"] = "D"
    assert pb.read(frame).options == tuple("ABCD")
    frame = bandit("1234", 200)
    frame["reward"] = np.where(frame["choice"] == "3", 50, 100 - 250 * frame["reward"])
    assert pb.read(frame).options == tuple("1234")


def test_subjects_with_keys_of_their_own_choose_between_two():
    trials = pb.read(pd.concat([bandit("fj", subject=1), bandit("mz", seed=1, subject=2)]))
    assert pb.log_likelihood("random", trials, {}) == pytest.approx(120 * np.log(0.5))
    assert pb.read(pb.convert(trials)).fingerprint() == pb.read(trials.table).fingerprint() == trials.fingerprint()


def test_ratings_are_not_eleven_options(answers):
    frame = bandit(range(11), 200).rename(columns={"choice": "response"})
    assert len(answers(frame, "ratings")[0].options) == 11
    assert len(pb.read(bandit(range(1, 11), 200)).options) == 10


def test_labels_that_differ_in_case_are_merged_only_where_that_is_harmless(answers):
    frame = bandit(rows=120, cue=list("AaBb") * 30)
    apart, merged = answers(frame, "A and a, B and b")
    assert apart.state.tolist() == [0, 1, 2, 3] * 30 and merged.state.tolist() == [0, 0, 1, 1] * 30
    assert len(pb.read(bandit(rows=120, cue=["a", *"AB" * 59, "b"])).states) == 2
    assert len(pb.read(bandit(rows=120, cue=[*"AB" * 30, *"ab" * 30], subject=np.arange(120) // 60)).states) == 2
    assert len(pb.read(bandit(["Left", "left", "Right", "right"], 120)).options) == 2


def test_subjects_that_differ_in_case(answers):
    frame = bandit(subject=np.repeat(["A", "a"], 30))
    assert [len(found.subject_starts) - 1 for found in answers(frame, "A and a")] == [2, 1]
    assert len(pb.read(frame.assign(trial=np.arange(60))).subject_starts) == 2


def test_a_slip_is_mended_in_the_column_that_the_user_named(answers):
    frame = bandit(["left", "right"], 100).rename(columns={"choice": "lever"})
    frame.loc[5, "lever"] = "rigth"
    assert answers(frame, "slips", column={"choice": "lever"})[0].table["choice"].iloc[5] == "right"


@pytest.mark.parametrize(("name", "sign"), [("loss", 1), ("Losses", -1), ("penalty", 1), ("punishment_amount", -1)])
@pytest.mark.parametrize("gain", ["reward", "win", "points"])
def test_the_reward_is_not_one_of_two_columns(answers, gain, name, sign):
    frame = bandit("ABCD", 80)
    gains, losses = np.where(frame["choice"] < "C", 100, 50), frame.pop("reward") * 250 * (frame["choice"] != "D")
    net, gross = answers(frame.assign(**{gain: gains, name: sign * losses}), f"Is {name} part of")
    assert net.reward.tolist() == (gains - losses).tolist() and gross.reward.tolist() == gains.tolist()
    assert (
        pb.read(frame.assign(outcome=gains - losses, won=gains, **{name: sign * losses})).reward.sum()
        == net.reward.sum()
    )


def test_a_total_shows_what_is_missing_from_the_reward(answers):
    frame = bandit(tax=np.arange(60) % 4 // 3 * 2)
    net = frame.eval("reward - tax")
    for total in ({"net": net}, {"balance": 2000 + net.cumsum()}):
        assert answers(frame.assign(**total), "Is tax part of")[0].reward.tolist() == net.tolist()
    before = frame["reward"].cumsum() - frame["reward"]
    assert same_trials(pb.read(frame.assign(total=frame["reward"].cumsum(), before=before)), frame)


def test_free_water_counts_and_a_flag_for_losing_does_not(answers):
    frame = bandit(free_water=np.arange(60) % 10 == 0)
    assert answers(frame, "free_water")[0].reward.sum() == frame["reward"].sum() + 6
    assert same_trials(pb.read(bandit().eval("lose = 1 - reward")), bandit())


def test_the_payoff_of_one_option_is_not_the_reward(answers):
    rng = np.random.default_rng(0)
    frame = bandit(["left", "right"], pay_left=rng.integers(1, 9, 60), pay_right=rng.integers(1, 9, 60))
    paid = np.where(frame["choice"] == "left", frame["pay_left"], frame["pay_right"])
    frame = frame.drop(columns="reward")
    (picked,) = answers(frame, "No column holds the reward")
    assert picked.reward.tolist() == paid.tolist()
    assert answers(frame, "only one option", column={"reward": "pay_left"})[0].reward.tolist() == paid.tolist()
    ports = frame[["choice"]].assign(
        **{f"reward_{side}": paid * (frame["choice"] == side) for side in ("left", "right")}
    )
    (summed,) = answers(ports, "No column holds the reward")
    assert summed.reward.tolist() == paid.tolist() and summed.forgone is None


@pytest.mark.parametrize("amounts", [(0, 1), (-1, 1), (-250, 50, 100, 100), tuple(np.linspace(0.1, 3, 50))])
def test_a_running_total_is_not_the_reward(answers, amounts):
    frame = bandit(rows=300, subject=np.arange(300) // 100).drop(columns="reward")
    gains = np.random.default_rng(3).choice(amounts, 300)
    frame["points"] = pd.Series(gains).groupby(frame["subject"]).cumsum()
    changes, as_is = answers(frame, "running total")
    assert changes.reward == pytest.approx(gains) and as_is.reward.tolist() == frame["points"].tolist()
    assert answers(frame.assign(shown=gains), "running total")[0].reward.tolist() == gains.tolist()
    (suggested,) = answers(frame.rename(columns={"points": "score"}).assign(shown=gains)[:100], "holds the reward")
    assert suggested.reward.tolist() == gains[:100].tolist()


def test_a_total_that_starts_with_a_gift_or_goes_on_across_sessions():
    frame = pd.DataFrame({"session": [1, 1, 1, 2, 2], "choice": list("ababa"), "score": [2050, 2100, 2075, 2125, 2100]})
    reward = pb.read(frame, column={"reward": "score[total]"}).reward
    np.testing.assert_array_equal(reward, [np.nan, 50, -25, 50, -25])


def pairs(rows=90):
    rng = np.random.default_rng(0)
    shown = np.array([rng.choice(list("ABCDEF"), 2, replace=False) for _ in range(rows)])
    side = rng.integers(0, 2, rows)
    frame = pd.DataFrame(shown, columns=["left_image", "right_image"])
    return frame.assign(choice=shown[np.arange(rows), side], reward=rng.integers(0, 2, rows)), side


def pairwise_log_likelihood(frame):
    values, total = dict.fromkeys("ABCDEF", 0.0), 0.0
    for left, right, choice, reward in frame.itertuples(index=False):
        total += log_softmax([5 * values[left], 5 * values[right]])[int(choice == right)]
        values[choice] += 0.2 * (reward - values[choice])
    return total


def test_the_stimuli_shown_are_the_options_on_offer(answers):
    frame, side = pairs()
    expected = pytest.approx(pairwise_log_likelihood(frame))
    for names in (frame.columns, ["top", "bottom", "choice", "reward"]):
        assert pb.log_likelihood("q-learning", frame.set_axis(names, axis=1), VALUES) == expected
    stimuli, sides = answers(frame.assign(choice=np.array(["left", "right"])[side]), "learn about")
    assert pb.log_likelihood("q-learning", stimuli, VALUES) == expected and sides.options == ("left", "right")
    _, keyed, _ = answers(frame.assign(choice=np.array(["z", "m"])[side]), "learn about")
    assert pb.log_likelihood("q-learning", keyed, VALUES) == expected
    assert pb.read(frame, column={"available": "none"}).available is None
    frame.loc[4, "choice"] = "escape"
    with pytest.raises(pb.DataError, match="--missed escape"):
        pb.read(frame)
    assert pb.read(frame, missed="escape").available.sum(axis=1).tolist() == [2] * 90


def test_the_right_answer_and_the_stimulus_are_not_what_was_on_offer():
    frame = bandit([1, 2, 3], 200, iteration=np.arange(200) % 3 + 1)
    frame["correct_action"] = frame["choice"].mask(frame.index % 40 == 0, frame["choice"] % 3 + 1)
    assert pb.read(frame).available is None


def test_choice_and_reward_picked_from_two_columns(answers):
    frame = pd.DataFrame(
        {
            "better": [2, 4, 3],
            "worse": [1, 3, 1],
            "pay_better": [49, 52, 47],
            "pay_worse": [35, 48, 30],
            "took_better": [1, 0, 1],
        }
    )
    (trials,) = answers(frame, "holds the choice", column={"reward": "took_better[1={pay_better},0={pay_worse}]"})
    assert trials.table["choice"].tolist() == ["2", "3", "3"] and trials.reward.tolist() == [49, 48, 47]


def test_a_schedule_is_used_or_asked_about(answers):
    left = np.repeat([80, 20], 30)
    trials = pb.read(bandit(["L", "R"], Prob_left=left, Prob_right=100 - left))
    assert trials.table["p_L"].tolist() == (left / 100).tolist() == (1 - trials.table["p_R"]).round(9).tolist()
    one, two, neither = answers(bandit([1, 2], rewardProbL=left / 100, rewardProbR=0.5), "schedule")
    assert (
        one.table["p_1"].tolist() == two.table["p_2"].tolist() == (left / 100).tolist() and "p_1" not in neither.table
    )


def test_forced_trials_named_in_a_column(answers):
    frame = bandit(kind=["free", "free", "forced left", "forced right"] * 15)
    marked, unmarked = answers(frame, "mark forced")
    assert marked.scored.tolist() == [True, True, False, False] * 15 and unmarked.scored.all()


def test_an_instructed_second_step_teaches_but_is_not_scored(answers):
    rng = np.random.default_rng(0)
    first, common, reward = rng.integers(0, 2, 80), rng.random(80) < 0.8, rng.integers(0, 2, 80)
    reached = np.where(common, first, 1 - first)
    wide = pd.DataFrame(
        {"choice1": np.array(["l", "r"])[first], "state2": np.array(["x", "y"])[reached], "reward": reward}
    )
    # SARSA without a trace: the port's value reaches the choice one visit later.
    choices, ports, expected = np.zeros(2), np.zeros(2), 0.0
    for choice, port, paid in zip(first, reached, reward, strict=True):
        expected += log_softmax(5 * choices)[choice]
        choices[choice] += 0.2 * (ports[port] - choices[choice])
        ports[port] += 0.2 * (paid - ports[port])
    long = pb.read(wide).table.drop(columns="available", errors="ignore").astype({"choice": "str"})
    as_two_steps, _ = answers(wide.rename(columns={"choice1": "choice"}), "two-step")
    for source in (
        wide,
        wide.assign(choice2=wide["state2"]),
        long,
        long.assign(choice=long["choice"].where(long["step"] == 1)),
        pb.convert(wide),
        as_two_steps,
        pb.read(wide).table,
    ):
        trials = pb.read(source)
        assert trials.scored.tolist() == [True, False] * 80 and trials.teaches.all()
        assert pb.log_likelihood("sarsa", trials, VALUES | {"discount": 1.0}) == pytest.approx(expected)
    assert f"l ({(first == 0).sum()}), r ({first.sum()})" in pb.read(wide).summary()


def test_roles_built_from_other_columns():
    frame = bandit(rows=4, right=[0.3, None, 0.5, None], left=[None, 0.3, 0.2, 0], early=[500, None, None, 250])
    frame["late-rt"] = [None, 750, 1000, None]
    table = pb.read(frame, column={"stimulus": "right-left", "state": "right-left", "rt": "early|late-rt[ms]"}).table
    assert table["stimulus"].tolist() == [0.3, -0.3, 0.3, 0] and table["rt"].tolist() == [0.5, 0.75, 1, 0.25]
    assert table["state"].tolist() == ["0.3", "-0.3", "0.3", "0"]
    for column, message in [
        ("right[mss]", "Did you mean 'ms'"),
        ("choice[a={gone}]", "column 'gone'"),
        ("left|right+early", "not with both"),
    ]:
        with pytest.raises(pb.DataError, match=message):
            pb.read(frame, column={"rt": column})
    with pytest.raises(pb.DataError, match="Did you mean 'early'"):
        pb.read(frame, ignore="erly")


def test_advice_never_drops_rows_that_hold_choices():
    with pytest.raises(pb.DataError, match="which subject") as error:
        pb.read(bandit(subject=["m1", *[None] * 59]))
    assert "--where" not in str(error.value)


def test_repeated_trials_are_told_apart_by_a_step_or_a_session_and_never_by_a_time(answers):
    frame = bandit(trial=np.arange(60) // 2, stage=[1, 2] * 30, rt=np.arange(60.0))
    (steps,) = answers(frame, "appears twice", column={"state": "none"})
    assert steps.step.tolist() == [0, 1] * 30
    sessions, subjects = answers(bandit(trial=np.arange(60) % 30, visit=np.repeat([1, 2], 30)), "appears twice")
    assert len(sessions.session_starts) == len(subjects.subject_starts) == 3
