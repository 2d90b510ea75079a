"""What a trial table means: labels, order, misses, steps, and the questions that it can leave open."""

import shlex

import numpy as np
import pandas as pd
import pytest

from puzzlebox.data import read
from puzzlebox.errors import DataError, PuzzleboxError

NAN = np.nan


def table(**columns):
    return pd.DataFrame(columns)


def bandit(choices="ab", rows=40, **columns):
    rng = np.random.default_rng(0)
    choice = rng.choice(np.array(list(choices), object), rows)
    return table(**{"trial": np.arange(rows), "choice": choice, "reward": rng.integers(0, 2, rows) * 1.0} | columns)


def refusal(source, **options):
    with pytest.raises(DataError) as error:
        read(source, **options)
    return str(error.value)


def test_spellings_of_one_label_are_one_option():
    trials = read(
        table(choice=["Left", " left", "left", "RIGHT ", "right", "right", "right."], reward=[1, 0] * 3 + [1])
    )
    assert trials.options == ("left", "right")
    assert trials.choice.tolist() == [0, 0, 0, 1, 1, 1, 1]
    trials = read(table(choice=[10, "1.0", 1.0, "2", "1e1", 1], reward=[1, 0, 1, 1, 0, 1]))
    assert (trials.options, trials.choice.tolist()) == (("1", "2", "10"), [2, 0, 0, 1, 2, 0])


def test_identifiers_keep_their_digits():
    trials = read(table(subject=["007", "7", "1.10", "1.1", "NA"], choice=list("ababa"), reward=1))
    assert set(trials.table["subject"]) == {"007", "7", "1.10", "1.1", "NA"}


def test_order_comes_from_the_keys_and_the_index_restores_the_input():
    frame = table(subject=["m10", "m2", "m2", "m2"], session=[1, 10, 2, 2], trial=[1, 1, 10, 9], choice=list("abab"))
    frame["reward"] = [1, 2, 3, 4]
    before = frame.copy()
    trials = read(frame)
    assert trials.reward.tolist() == [4, 3, 2, 1]
    assert trials.subject_starts.tolist() == [0, 3, 4]
    assert trials.session_starts.tolist() == trials.memory_starts.tolist() == [0, 2, 3, 4]
    assert trials.table.sort_index()["reward"].tolist() == [1, 2, 3, 4]
    assert read(frame, reset_on="subject").memory_starts.tolist() == [0, 3, 4]
    pd.testing.assert_frame_equal(frame, before)


def test_without_a_trial_column_rows_keep_their_order():
    trials = read(table(subject=[2, 1, 2, 1], choice=list("abab"), reward=[1, 2, 3, 4]))
    assert trials.reward.tolist() == [2, 4, 1, 3]
    assert trials.table["trial"].tolist() == [1, 2, 1, 2]


def test_repeated_keys_name_the_rows_and_the_column_that_tells_them_apart():
    message = refusal(table(trial=[1, 2, 1, 2], phase=list("xxyy"), choice=list("abab"), reward=[1, 0, 1, 1]))
    assert "row 0" in message and "row 2" in message and "--column session=phase" in message


def test_misses_forced_choices_and_absent_feedback():
    frame = table(choice=["a", None, "b", "a", "b"], reward=[1, 0, 0, NAN, 1], forced=[0, 0, "TRUE", None, 0])
    trials = read(frame.assign(scored=[1, 1, 1, 1, 0]))
    assert trials.choice.tolist() == [0, -1, 1, 0, 1]
    assert trials.teaches.tolist() == [True, False, True, True, True]
    assert trials.scored.tolist() == [True, False, False, True, False]
    np.testing.assert_array_equal(trials.reward, [1, NAN, 0, NAN, 1])


def test_offered_sets_and_forgone_payoffs():
    frame = table(choice=list("ac"), reward=[1, 0], available=["a|C", "b | c"], Reward_B=[None, "5"])
    trials = read(frame)
    assert trials.options == ("a", "b", "c")
    assert trials.available.tolist() == [[True, False, True], [False, True, True]]
    np.testing.assert_array_equal(trials.forgone, [[NAN, NAN, NAN], [NAN, 5, NAN]])
    assert "does not include the choice" in refusal(frame.assign(available="a|b"))


def test_blocks_that_recur_do_not_reorder_trials():
    frame = table(block=list("BBAABB"), trial=range(6), choice=list("ababab"), reward=range(6))
    assert read(frame, reset_on="session").reward.tolist() == [0, 1, 2, 3, 4, 5]
    frame = table(block=[2, 2, 1, 1], trial=[1, 2, 1, 2], choice=list("abab"), reward=range(4))
    assert read(frame, reset_on="session").reward.tolist() == [2, 3, 0, 1]
    assert read(frame, reset_on="session").memory_starts.tolist() == [0, 4]
    assert read(frame, reset_on="block").memory_starts.tolist() == [0, 2, 4]


def test_all_questions_come_at_once_and_their_answers_settle_them():
    frame = bandit([1, 2, -1], 60, block=np.arange(60) // 30, stimulus=np.arange(60) % 3)
    frame.loc[frame["choice"] == -1, "reward"] = 0
    message = refusal(frame)
    assert "3 questions" in message
    assert all(answer in message for answer in ("--reset-on block", "--missed=-1", "--column state=stimulus"))
    trials = read(frame, reset_on="block", missed=-1, column={"state": "none"})
    assert trials.options == ("1", "2") and (trials.choice < 0).sum() == (frame["choice"] == -1).sum()
    assert read(frame, reset_on="block", options="1,2", column={"state": "none"}).fingerprint() == trials.fingerprint()
    assert read(frame, reset_on="block", options="2,1,-1", column={"state": "stimulus"}).options == ("2", "1", "-1")


def test_a_miss_code_is_noticed_where_unrewarded_trials_are_blank():
    frame = bandit([1, 2, 0])
    frame["reward"] = frame["reward"].where((frame["reward"] > 0) & (frame["choice"] != 0))
    message = refusal(frame)
    assert "--missed 0" in message and "--empty-reward 0" in message


def test_a_safe_option_is_not_taken_for_a_miss():
    frame = bandit([0, 1])
    frame.loc[frame["choice"] == 0, "reward"] = 0
    assert read(frame).options == ("0", "1")
    frame = bandit([0, 1, 2], p_0=0.0)
    frame.loc[frame["choice"] == 0, "reward"] = 0
    assert read(frame).options == ("0", "1", "2")


def test_a_short_run_of_equal_wins_is_not_taken_for_misses():
    frame = bandit("ABCD")
    frame.loc[frame["choice"] == "B", "reward"] = 100
    assert read(frame).options == ("A", "B", "C", "D")


def test_steps_are_the_states_where_no_column_could_be():
    frame = table(step=[1, 2, 1, 2], choice=list("abba"), reward=[0, 1, 0, 0])
    assert read(frame).state.tolist() == [0, 1, 0, 1]
    assert "--column state=NAME" in refusal(frame.assign(planet=list("exey")))


def test_categories_give_the_order_and_options_never_chosen():
    choice = pd.Categorical(["risky", "risky"], ["safe", "risky"])
    assert read(table(choice=choice, reward=[0, 1], p_safe=1.0, p_risky=0.5)).options == ("safe", "risky")


def test_blank_choices_and_rewards_are_asked_about():
    frame = table(choice=["go", None, "go", None], reward=[1, 0, 0, 1])
    assert "--empty-choice nogo" in refusal(frame)
    assert read(frame, empty_choice="nogo").choice.tolist() == [0, 1, 0, 1]
    frame = table(choice=list("abab"), reward=[1, None, 1, None])
    assert "--empty-reward 0" in refusal(frame)
    assert read(frame, empty_reward=0).reward.tolist() == [1, 0, 1, 0]
    assert np.isnan(read(frame, empty_reward="none").reward).sum() == 2


def test_a_slip_of_the_keyboard_is_not_a_new_option():
    frame = bandit(["left", "right"], 100)
    frame.loc[5, "choice"] = "rigth"
    assert "--column 'choice=choice[rigth=right]'" in refusal(frame)
    assert read(frame, column={"choice": "choice[rigth=right]"}).options == ("left", "right")
    assert "'right' is not among the options" in refusal(bandit(["left", "right"]), options="left,rihgt")


def test_a_reaction_time_is_not_a_choice():
    for times in (np.random.default_rng(0).uniform(0.2, 2, 5000), np.arange(300, 400)):
        assert "reaction times" in refusal(table(choice=times, reward=1))
    assert len(read(table(choice=np.tile(np.arange(121), 2), reward=np.arange(242))).options) == 121


def test_wide_and_long_two_step_tables_agree():
    wide = table(trial=[1, 2, 3], choice1=[1, 2, 2], state2=[2, 1, 1], choice2=[1, None, 2], reward=[1, 0, 0])
    long = table(
        trial=[1, 1, 2, 2, 3, 3],
        step=[0, 1] * 3,
        state=["start", 2, "start", 1, "start", 1],
        choice=[1, 1, 2, None, 2, 2],
        reward=[None, 1, 0, None, None, 0],
    )
    trials = read(wide)
    assert trials.states == ("start", "1", "2") and trials.state.tolist() == [0, 2, 0, 1, 0, 1]
    assert trials.teaches.tolist() == [True, True, False, False, True, True]
    assert trials.ends_episode.tolist() == [False, True] * 3
    np.testing.assert_array_equal(trials.reward, [0, 1, 0, NAN, 0, 0])
    assert read(long.iloc[::-1]).fingerprint() == read(long.drop(columns="trial")).fingerprint() == trials.fingerprint()
    assert "does not follow" in refusal(long.drop(index=2))


def test_miss_codes_in_a_wide_table():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.integers(1, 3, (40, 4)), columns=["choice1", "state2", "choice2", "reward"])
    frame.loc[3] = -1, -1, -1, 0
    assert "--missed=-1" in refusal(frame)
    trials = read(frame, missed=-1)
    assert trials.states == ("start", "1", "2") and trials.teaches.sum() == 78


def test_states_with_options_of_their_own():
    frame = table(choice1=list("abab"), state2=list("xyxy"), choice2=list("cedf"), reward=[1, 0, 0, 1])
    trials = read(frame)
    offered = ["".join(np.array(trials.options)[row]) for row in trials.available]
    assert offered == ["ab", "cd", "ab", "ef"] * 2


def test_roles_by_usual_names_sums_and_labels():
    frame = table(**{"Animal ID": 3, "Trial #": [2, 1], "Response": ["L", "R"], "Outcome": ["win", "Loss"]})
    assert read(frame).reward.tolist() == [0, 1]
    frame = table(choice=list("ab"), gain=[100, 50], loss=[250, 0])
    assert read(frame).reward.tolist() == read(frame.assign(loss=[-250, 0])).reward.tolist() == [-150, 50]
    assert read(frame, column={"reward": "gain+loss"}).reward.tolist() == [350, 50]
    frame = table(choice=list("aba"), outcome=["win", "loss", "neutral"])
    assert "column 'outcome': 'neutral'" in refusal(frame)
    assert read(frame, column={"reward": "reward[win=1,loss=-1,neutral=0]"}).reward.tolist() == [1, -1, 0]


def test_unclear_roles_give_options_that_paste():
    message = refusal(table(response=list("ab"), action=list("ba"), **{"the reward": [1, 0]}))
    words = shlex.split(message)
    assert {"choice=response", "choice=action", "reward=the reward"} <= set(words)
    assert "Did you mean 'choice'" in refusal(bandit(), column={"chioce": "choice"})
    with pytest.raises(PuzzleboxError, match="Did you mean 'missed'"):
        read(bandit(), mised=0)


def test_dates_order_sessions_and_are_asked_about_only_where_order_matters():
    frame = table(session=["01/02/2024", "02/01/2024"], choice=list("ab"), reward=[1, 2])
    assert len(read(frame).session_starts) == 3
    assert "day or the month" in refusal(frame, reset_on="subject")
    assert read(frame, reset_on="subject", column={"session": "session[dmy]"}).reward.tolist() == [2, 1]
    assert read(frame, reset_on="subject", column={"session": "session[mdy]"}).reward.tolist() == [1, 2]
    trials = read(frame.assign(session=["13.01.2025", "14.12.2024"]), reset_on="subject")
    assert trials.table["session"].tolist() == ["2024-12-14", "2025-01-13"]
    assert "session[pre=1,post=2]" in refusal(frame.assign(session=["pre", "post"]), reset_on="subject")


def test_what_numbers_or_stamps_trials_does_not_silently_reset_memory():
    assert "--reset-on subject" in refusal(bandit(subject=np.arange(40) // 10, day=np.arange(40) % 10))
    stamps = pd.Timestamp("2024-03-14 10:00") + pd.to_timedelta(np.arange(40) // 4, "min")
    assert "--column session=none" in refusal(bandit(date=stamps))
    assert len(read(bandit(date=stamps), column={"session": "none"}).memory_starts) == 2


def test_money_as_spreadsheets_show_it():
    trials = read(table(choice=list("abab"), reward=["$1.25", "($0.50)", "2-", "-€3"]))
    assert trials.reward.tolist() == [1.25, -0.5, -2, -3]


def test_where_and_covariates():
    frame = bandit(rows=6, animal=["007", "007", "8", "8", "9", "9"], rt=[1, 9, 1, None, 1, 1], phase=list("tttttp"))
    groups = table(animal=["9", "8", "007"], group=["drug", "sham", "sham"])
    assert read(frame, where=["rt<5", "Phase!=p"]).table["trial"].tolist() == [0, 2, 4]
    assert read(frame, where=["rt!=", "subject=8|9"]).table["trial"].tolist() == [2, 4, 5]
    assert read(frame, covariates=groups, where=["group=drug"]).table["subject"].tolist() == [9, 9]
    assert "no row for subject 007" in refusal(frame, covariates=groups.iloc[:2])
    assert "holds: t, p" in refusal(frame, where=["phase=test"])


def test_select_keeps_the_options_and_moves_the_boundaries():
    trials = read(table(subject=[1, 1, 2, 2, 3], choice=list("aabab"), reward=[1, 0, 1, 0, 1]))
    part = trials.select(np.array([False, True, False, False, True]))
    assert part.options == trials.options and part.choice.tolist() == [0, 1]
    assert part.subject_starts.tolist() == [0, 1, 2]
    assert read(trials) is trials
    assert "read already" in refusal(trials, missed="a")


def test_summary_says_what_was_read():
    summary = repr(read(table(subject=[1, 1, 2], choice=["a", None, "b"], reward=[-1, 0, 2.5])))
    for fact in ("2 subjects", "3 trials", "a (1), b (1)", "Misses: 1", "from -1 to 2.5", "each session"):
        assert fact in summary


def test_a_narrow_table_of_covariates_may_have_decimal_commas(tmp_path):
    (path := tmp_path / "subjects.csv").write_text("subject;dose\n1;0,5\n2;10,25\n")
    table = pd.DataFrame({"subject": [1, 1, 2, 2], "choice": list("abab"), "reward": [0, 1, 1, 0]})
    assert read(table, covariates=path).table["dose"].tolist() == [0.5, 0.5, 10.25, 10.25]
