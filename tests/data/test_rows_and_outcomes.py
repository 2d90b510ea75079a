"""Rows that are no trials, units that run together, and outcomes that lie in two columns. Every answer is followed."""

import numpy as np
import pandas as pd
import pytest

import puzzlebox as pb

ROWS = np.arange(60)


def bandit(seed=0, **columns):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"choice": rng.integers(0, 2, 60), "reward": rng.integers(0, 2, 60)} | columns)


def timed(seed=0):
    return bandit(seed, rt=np.random.default_rng(seed + 9).lognormal(-0.5, 0.4, 60).round(4))


@pytest.mark.parametrize("column", [{"phase": np.where(ROWS < 10, "Practice", "main")}, {"is_practice": ROWS < 10}])
def test_practice(answers, column):
    assert list(map(len, answers(bandit(**column), "practice be left out"))) == [50, 60]


def test_padding(answers):
    table = timed().mul(ROWS < 40, axis=0)
    assert list(map(len, answers(table, "padding"))) == [40, 60]


@pytest.mark.parametrize(("name", "starts"), [("genotype", "subject"), ("visit", "session"), ("game", "memory")])
def test_a_unit_that_changes_within_a_session(answers, name, starts):
    apart, together = answers(bandit(subject=1, **{name: ROWS // 30}), f"{name} changes within")
    assert [getattr(each, f"{starts}_starts").tolist() for each in (apart, together)] == [[0, 30, 60], [0, 60]]


def test_counterbalanced_blocks(answers):
    table = bandit(block=np.repeat([2, 3, 1], 20), trial=ROWS % 20)
    as_run, as_numbered = answers(table, "order 2, 3, 1", reset_on="session")
    assert [each.table["block"].unique().tolist() for each in (as_run, as_numbered)] == [[2, 3, 1], [1, 2, 3]]


def test_a_second_table_beside_the_first(answers):
    assert len(answers(bandit().join(bandit(1).add_suffix(".1")), "second table")[0]) == 60


@pytest.mark.parametrize(("flag", "size"), [("rewarded", "reward"), ("reward", "reward_magnitude")])
def test_a_flag_of_winning_beside_an_amount(answers, flag, size):
    won, stake = bandit()["reward"], 1 + 4 * (ROWS % 3 == 0)
    product, _ = answers(bandit().drop(columns="reward").assign(**{flag: won, size: stake}), "and else nothing")
    np.testing.assert_array_equal(product.reward, won * stake)


def test_a_code_for_a_missing_reward(answers):
    table = bandit().assign(reward=lambda table: table["reward"].mask(ROWS % 20 == 7, -999))
    missing, paid = answers(table, "missing value")
    assert (np.isnan(missing.reward).sum(), np.nanmin(missing.reward), paid.reward.min()) == (3, 0, -999)


def test_a_total_that_starts_again_without_a_block_column():
    table = bandit()
    totals = table.assign(reward=table["reward"].groupby(ROWS // 20).cumsum())
    np.testing.assert_array_equal(pb.read(totals, column={"reward": "reward[total]"}).reward, table["reward"])


def test_two_step_tables_keep_their_second_choice_and_their_first_states(answers):
    table = bandit(state=np.where(ROWS % 3, "pink", "blue"), choice2=bandit(1)["choice"])
    assert list(map(len, answers(table, "second choice"))) == [120, 60]
    wide = table.rename(columns={"choice": "choice1", "state": "state2"}).assign(state1=ROWS % 2)
    assert pb.read(wide).table["state"][:4].tolist() == ["start 0", "blue", "start 1", "pink"]


CHANGES = {
    "filtered": lambda table: table[ROWS % 9 > 0],
    "recoded": lambda table: table.assign(choice=1 - table["choice"]),
    "in milliseconds": lambda table: table.assign(rt=(1000 * table["rt"]).round()),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_copy_that_was_changed(answers, change):
    tables = {"a": timed(0), "b": timed(1), "c": timed(2), "d": change(timed(0))}
    dropped, kept = answers(pd.concat(tables, names=["subject", None]).reset_index("subject"), "copies")
    assert ["".join(each.table["subject"].unique()) for each in (dropped, kept)] == ["abc", "abcd"]


def test_files_that_may_be_sessions_of_one_subject(answers, save):
    names = ("rat1_saline", "rat1_amph", "rat2_saline", "rat2_amph")
    files = [save(f"{name}.csv", bandit(seed)) for seed, name in enumerate(names)]
    assert [each.table["subject"].nunique() for each in answers(files, "sessions of one subject")] == [2, 4]
    files = [save(f"P{1 + seed // 2}S{1 + seed % 2}.csv", bandit(seed)) for seed in range(4)]
    assert pb.read(files).table["subject"].unique().tolist() == ["P1", "P2"]


def test_a_file_with_only_a_header_is_named_and_left_out(save):
    files = [save("m1.csv", bandit()), save("m2.csv", bandit(1)), save("m3.csv", "choice,reward\n")]
    assert "having a header and no rows" in pb.read(files).summary()


@pytest.mark.parametrize("column", [{"time_left": 600 - 5 * ROWS}, {"bonus": 1.65}])
def test_a_countdown_or_a_subjects_payment_raises_no_question(column):
    assert len(pb.read(bandit(trial=ROWS, **column))) == 60
