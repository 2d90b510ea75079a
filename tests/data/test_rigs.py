"""Any session, written as each rig writes it, gives back its trials."""

import json
import re
import tomllib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

import puzzlebox as pb

# The side chosen (None for a miss), the response time in ms, the rewards, and whether the animal pokes again.
TRIAL = st.tuples(st.sampled_from(["left", "right", None]), st.integers(1, 1999), st.integers(0, 2), st.booleans())
SESSIONS = st.lists(TRIAL, max_size=12).map(lambda trials: [("left", 300, 1, False), *trials, ("right", 5, 0, True)])


def happenings(trials):
    """Milliseconds and names, with five seconds to a trial."""
    for number, (side, rt, rewards, again) in enumerate(trials):
        start = 1000 + 5000 * number
        yield start, "cue"
        if side:
            yield start + rt, side
            yield from [(start + rt + 10 * count, "water") for count in range(rewards)]
        if again:
            yield start + 3000, "left"


def table(path, trials):
    clock = pd.Timestamp("2024-03-14 23:59:50")
    rows = [f"{clock + pd.Timedelta(milliseconds=ms):%H:%M:%S.%f},{name}\n" for ms, name in happenings(trials)]
    path.write_text("timestamp,event\n" + "".join(rows))


def pycontrol_1(path, trials):
    codes = {"cue": 1, "water": 2, "left": 3, "right": 4}
    head = "I Experiment name  : x\nI Subject ID : m1\nI Start date : 2024/03/14 10:00:00\n\n"
    head += "S {'cue': 1, 'water': 2}\n\nE " + json.dumps({"left": 3, "right": 4}) + "\n\nV 0 volume 3\n"
    path.write_text(head + "".join(f"D {ms} {codes[name]}\n" for ms, name in happenings(trials)))


def pycontrol_2(path, trials):
    rows = [f"{ms / 1000:.3f}\tevent\tinput\t{name}\n" for ms, name in happenings(trials)]
    path.write_text("time\ttype\tsubtype\tcontent\n0.000\tinfo\tsubject_id\tm1\n" + "".join(rows))


def presentation(path, trials):
    rows = [f"m1\t1\tResponse\t{name}\t{ms * 10}\t0\t1\n" for ms, name in happenings(trials)]
    head = "Scenario - x\nLogfile written - 03/14/2024 10:05:00\n\nSubject\tTrial\tEvent Type\tCode\tTime\tTTime\n\n"
    path.write_text(head + "".join(rows) + "\nEvent Type\tCode\tType\tResponse\n\nPicture\tcue\thit\t1\n")
    return {"start": "Response cue", "choice": {"* left": "left", "* right": "right"}, "reward": "Response water"}


def medpc(path, trials):
    codes = {"cue": 1, "water": 2, "left": 3, "right": 4}
    rows = [f"{n}: {ms}.{codes[name]:03d}\n" for n, (ms, name) in enumerate(happenings(trials))]
    path.write_text("Start Date: 03/14/24\nBox: 1\nStart Time: 10:00:00\nA:\n" + "".join(rows))
    return {"choice": "response", "reward": "reward"}


def bpod(path, trials):
    records = np.empty(len(trials), object)
    for number, trial in enumerate(trials):
        times = {name: [] for name in ("cue", "water", "left", "right")}
        for ms, name in happenings([trial]):
            times[name].append(ms / 1000)
        states = {name: [[time, time + 0.005] for time in times[name]] or [np.nan] * 2 for name in ("cue", "water")}
        records[number] = {
            "States": states,
            "Events": {"Tup": 4.9} | {n: times[n] for n in ("left", "right") if times[n]},
        }
    session = {"RawEvents": {"Trial": records}, "TrialStartTimestamp": 5.0 * np.arange(len(trials))}
    savemat(path, {"SessionData": session | {"nTrials": len(trials), "Level": np.arange(100.0)}})


MEDPC = {"layout": "time.code", "array": "A", "seconds_per_tick": 0.001}
MEDPC["events"] = {"1": "cue", "2": "reward", "3": "response left", "4": "response right"}
RECIPE = {"start": "cue", "choice": ["left", "right"], "reward": "water", "choice_within": 2}


@pytest.mark.parametrize("rig", [table, pycontrol_1, pycontrol_2, presentation, medpc, bpod])
@given(trials=SESSIONS)
def test_one_recipe_gives_the_trials_of_any_rig(tmp_path_factory, rig, trials):
    path = tmp_path_factory.getbasetemp() / ("log.mat" if rig is bpod else "log.txt")
    found = pb.read(path, mapping={"trials": RECIPE | (rig(path, trials) or {}), "medpc": MEDPC}).table
    assert found["choice"].astype("str").fillna("").tolist() == [side or "" for side, *_ in trials]
    assert found["reward"].tolist() == [rewards if side else 0 for side, _, rewards, _ in trials]
    np.testing.assert_allclose(found["rt"], [rt / 1000 if side else np.nan for side, rt, *_ in trials], atol=1e-6)
    np.testing.assert_allclose(np.diff(found["start_time"]), 5)
    assert rig is not bpod or found["Level"].tolist() == list(range(len(trials)))


@pytest.mark.parametrize("rig", [pycontrol_1, pycontrol_2, presentation])
@given(cut=st.floats(0, 1), junk=st.sampled_from(["", "\t", "x", "\n\n{", "\0"]))
def test_a_damaged_log_is_refused_or_gives_its_first_trials(tmp_path_factory, rig, cut, junk):
    path, trials = tmp_path_factory.getbasetemp() / "log.txt", [("left", 100, 1, False), ("right", 200, 1, False)] * 3
    recipe = RECIPE | (rig(path, trials) or {})
    path.write_text((text := path.read_text())[: int(cut * len(text))] + junk)
    try:
        choices = pb.read(path, mapping={"trials": recipe}).table["choice"].dropna().tolist()
    except pb.DataError:
        return
    assert choices == (["left", "right"] * 3)[: len(choices)]


@pytest.mark.parametrize(("rig", "title"), [(pycontrol_2, 0), (presentation, 3)])
def test_a_log_saved_again_from_a_spreadsheet(tmp_path, rig, title):
    mapping = {"trials": RECIPE | (rig(tmp_path / "log", [("left", 250, 1, False), ("right", 500, 0, True)]) or {})}
    rows = [line.split("\t") for line in (tmp_path / "log").read_text().splitlines()[title:]]
    pd.DataFrame(map(pd.Series, rows)).to_excel(tmp_path / "log.xlsx", index=False, header=False)
    found = pb.read(tmp_path / "log.xlsx", mapping=mapping).table
    assert found[["subject", "rt", "reward"]].to_numpy().tolist() == [["m1", 0.25, 1], ["m1", 0.5, 0]]


def events(*rows, **columns):
    return pd.DataFrame(rows, columns=["time", "event"]).assign(**columns)


def test_windows_sizes_forcing_states_and_times():
    log = events(
        *[(0, "drop"), (1, "begin"), (2, "L"), (3, "tone high"), (3.5, "R"), (4, "big"), (4.5, "drop"), (9, "drop")],
        *[(10, "begin"), (10, "one lever"), (11, "tone low"), (12, "L"), (13, "closed")],
        *[(20, "begin"), (21, "tone low"), (22, "closed"), (23, "L")],
        *[(30, "begin"), (31, "L")],
    )
    recipe = {"start": "begin", "go": "tone*", "stop": "closed", "choice": {"R": "right", "L": "left"}}
    recipe |= {"reward": {"big": 3, "drop": 0.5}, "reward_within": 2, "forced": "one lever", "times": ["closed"]}
    trials = pb.read(log, mapping={"trials": recipe | {"state": {"tone high": "high", "tone low": "low"}}})
    assert trials.options == ("right", "left") and trials.choice.tolist() == [0, 1, -1, -1]
    assert trials.reward[:2].tolist() == [3.5, 0] and trials.scored.tolist() == [True, False, False, False]
    assert trials.table["state"].iloc[:2].tolist() == ["high", "low"]
    np.testing.assert_array_equal(
        trials.table[["rt", "closed_time"]].T, [[0.5, 1, np.nan, np.nan], [np.nan, 13, 22, np.nan]]
    )
    assert "not the choice of a trial: L (3)" in trials.summary() and "not counted: drop (2)" in trials.summary()
    assert pb.read(pb.convert(trials)).fingerprint() == trials.fingerprint()


def test_a_reward_on_the_tick_of_a_response_is_its_own_only_on_a_fine_clock():
    recipe = {"trials": {"choice": ["a", "b"], "reward": "food"}}
    log = events((1, "a"), (2, "food"), (2, "b"), (3, "a"))
    assert pb.read(log, mapping=recipe).reward.tolist() == [1, 0, 0]
    assert pb.read(log.assign(time=log["time"] + 0.01), mapping=recipe).reward.tolist() == [0, 1, 0]


def test_no_trial_reaches_into_the_next_session(answers):
    log = events((1, "a"), (2, "b"), (1, "food"), (2, "a"), (3, "food"), day=[1, 1, 2, 2, 2])
    recipe = {"trials": {"choice": ["a", "b"], "reward": "food"}}
    assert pb.read(log, mapping=recipe).reward.tolist() == [0, 0, 1]
    twice = events(*[(time, "ab"[time % 2]) for time in range(40)] * 2, (50, "food"))
    assert len(answers(twice, "Time starts again", mapping=recipe)[0]) == 80


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ({"choice": ["poke_left", "poke_rigth"]}, "Did you mean 'poke_right'"),
        ({"choice": "poke*", "reward": "food"}, "None of the events for reward"),
        ({"choice": "poke*", "rewards": "water"}, "Did you mean 'reward'"),
        ({"choice": {"poke_left": ""}}, "a label"),
        ({"choice": "poke*", "reward": {"water": "big"}}, "size of the reward"),
        ({"choice": "poke*", "choice_within": 2}, "starts or ends"),
        ({"choice": "poke*", "reward_within": "2 s"}, "number of seconds"),
    ],
)
def test_mistakes_in_a_recipe(recipe, message):
    with pytest.raises(pb.DataError, match=message):
        pb.read(events((1, "poke_left"), (2, "water"), (3, "poke_right")), mapping={"trials": recipe})


@pytest.mark.parametrize("report", ["T#:{} C:{} O:{}", '{{"T#": {}, "C": {}, "O": {}}}', "T#={}, C={}, O={}"])
def test_variables_that_pycontrol_prints_as_each_trial_ends(save, report):
    lines = ["time\ttype\tsubtype\tcontent", '0.000\tvariable\trun_start\t{"O": 9}']
    for number, (side, outcome) in enumerate([(1, 0), (0, 1), (1, 1)]):
        lines.append(f"{number}.100\tevent\tinput\tpoke_{side}")
        lines.append(f"{number}.500\tprint\ttask\t{report.format(number, side, outcome)}")
    path = save("m1.tsv", "\n".join([*lines, "9.000\tevent\tinput\tpoke_0", '9.5\tvariable\trun_end\t{"O": 1}']))
    with pytest.raises(pb.DataError, match="needs a mapping") as error:
        pb.read(path)
    draft = tomllib.loads(str(error.value)[str(error.value).index("[trials]") :].replace("# end", "end"))
    printed = pb.read(path, mapping=draft, column={"choice": "C", "reward": "O"})
    poked = pb.read(path, mapping={"trials": draft["trials"] | {"choice": "poke*"}}, column={"reward": "O"})
    assert printed.choice.tolist() == poked.choice.tolist() == [1, 0, 1]
    assert printed.reward.tolist() == poked.reward.tolist() == [0, 1, 1]


POKES = st.lists(st.tuples(st.sampled_from(["Left", "Right"]), st.booleans(), st.booleans()), max_size=15)


@given(pokes=POKES.map(lambda pokes: [("Left", True, True), *pokes]), early=st.booleans(), set_back=st.booleans())
def test_a_feeder_needs_no_mapping(tmp_path_factory, pokes, early, set_back):
    lines, counts = ["MM:DD:YYYY hh:mm:ss,Event,Left_Poke_Count,Right_Poke_Count,Pellet_Count"], {}
    clock = pd.Timestamp("2024-01-02 23:59:00")
    for side, paid, again in pokes:
        for name in [side] + ["LeftinTimeOut"] * again + ["Pellet"] * paid:
            counts[name] = counts.get(name, 0) + 1
            clock += pd.Timedelta(seconds=-3600 if set_back and len(lines) == 4 else 11 * (name != side))
            totals = ",".join(str(counts.get(kind, 0)) for kind in ("Left", "Right", "Pellet"))
            lines.append(
                f"{clock.month}/{clock.day}/{clock:%Y %H:%M:%S},{'Poke' if early and name == side else name},{totals}"
            )
    (path := tmp_path_factory.getbasetemp() / "FED007_010224_00.CSV").write_text("\r\n".join(lines) + "\r\n")
    found = pb.read(path).table
    assert found["choice"].tolist() == [side.lower() for side, _, _ in pokes]
    assert found["reward"].tolist() == [paid for _, paid, _ in pokes] and set(found["subject"]) == {"FED007"}


def frame(level, **values):
    lines = [
        f"Level: {level}",
        "*** LogFrame Start ***",
        *(f"{k}: {v}" for k, v in values.items()),
        "*** LogFrame End ***",
    ]
    return "".join("\t" * (level - 1) + line + "\r\n" for line in lines)


HEADER = "*** Header Start ***\r\nLevelName: Session\r\nSubject: 7\r\n*** Header End ***\r\n"


@given(
    st.lists(
        st.lists(st.tuples(st.sampled_from("12"), st.integers(0, 1)), min_size=1, max_size=4), min_size=1, max_size=4
    )
)
def test_eprime_trials_inherit_from_the_blocks_logged_after_them(tmp_path_factory, blocks):
    text = HEADER
    for number, trials in enumerate(blocks):
        text += "".join(frame(3, Response=key, Points=paid, Text="Press:\r\nnow") for key, paid in trials)
        text += frame(2, Phase=number, Points=99)
    (path := tmp_path_factory.getbasetemp() / "eprime.txt").write_text(text + frame(1, Response="q"), "utf-16")
    found = pb.read(path).table
    assert list(zip(found["Phase"], found["choice"], found["reward"], strict=True)) == [
        (number, *trial) for number, trials in enumerate(blocks) for trial in trials
    ]
    assert set(found["subject"]) == {7}


def test_eprime_screens_that_are_not_trials_and_a_log_cut_short(save, answers):
    trials = "".join(frame(2, Procedure="Trial", Response=key, Points=paid) for key, paid in ["11", "20", ("", 0)])
    path = save("log.txt", HEADER + frame(2, Procedure="Welcome") + trials, "utf-16")
    assert [found.choice.tolist() for found in answers(path, "Which rows")] == [[0, 1, -1], [-1, 0, 1, -1]]
    with pytest.raises(pb.DataError, match="truncated"):
        pb.read(save("cut.txt", HEADER + trials[:-25]))


def medpc_log(subject="0", day=14, **arrays):
    rows = [
        f"{name}:\n" + "".join(f"{n}: {value:.3f}\n" for n, value in enumerate(values))
        for name, values in arrays.items()
    ]
    times = f"START: 03/{day}/24 10:00:00 END: 03/{day}/24 10:01:00"
    return f"BOX:  2 SUBJECT: {subject} EXPERIMENT: 0 GROUP: 0 MSN: x\n{times}\n" + "".join(rows)


BY_TRIAL = {
    "medpc": {"layout": "trials", "columns": ["N"], "seconds_per_tick": 0.01},
    "column": {"choice": "N_code[.1=left,.2=right,.3=left,.4=right,.5=]", "forced": "N_code[.1=1,.2=1,*=0]"},
}
BY_TRIAL["column"] |= {"reward": "N_code[.1=1,.3=1,*=3]", "rt": "N_time"}


@given(st.lists(st.tuples(st.integers(0, 3000), st.integers(1, 5)), max_size=12), st.integers(0, 6))
def test_medpc_arrays_with_an_element_for_each_trial(tmp_path_factory, trials, padding):
    trials = [(1, 1), (2, 2), *trials]
    path = tmp_path_factory.getbasetemp() / "log"
    path.write_text(medpc_log(N=[ticks + code / 10 for ticks, code in trials] + [0] * padding))
    found = pb.read(path, mapping=BY_TRIAL)
    assert found.choice.tolist() == [-1 if code == 5 else 1 - code % 2 for _, code in trials]
    assert found.scored.tolist() == [code in (3, 4) for _, code in trials]
    assert found.table["rt"].tolist() == [ticks / 100 for ticks, _ in trials]


def test_medpc_trials_of_several_elements_and_of_only_zeros(save):
    path = save("log", medpc_log(B=[1, 1, 0, 0, 2, 0, 0, 0, 0, 0, 0], C=[4]))
    keys, column = {"layout": "trials", "columns": ["B"], "width": 2}, {"choice": "B_1[0=]", "reward": "B_2"}
    with pytest.raises(pb.DataError, match=r'count = "C\(0\)"'):
        pb.read(path, mapping={"medpc": keys}, column=column)
    assert pb.read(path, mapping={"medpc": keys | {"count": "C(0)"}}, column=column).choice.tolist() == [0, -1, 1, -1]
    with pytest.raises(pb.DataError, match="needs a mapping") as error:
        pb.read(save("other", medpc_log(N=[5.1, 2.2, 7.1, 1.2, 3.1, 4.2], X=[1, 2, 1, 2, 1, 2])))
    assert re.search(r'layout = "trials"\ncolumns = \["N", "X"\]', str(error.value))


def test_a_box_is_no_subject_where_the_names_of_files_differ(save, tmp_path, answers):
    for day, name in enumerate(["ratA_day7", "ratB_day7", "ratA_day8"], 14):
        save(name, medpc_log(day=day, N=[day + 0.3, 1.4]))
    by_name, by_box = answers(tmp_path, "No subject was typed", mapping=BY_TRIAL)

    def units(trials):
        return trials.table[["subject", "session"]].drop_duplicates().to_numpy().tolist()

    assert units(by_name) == [["ratA", 1], ["ratA", 2], ["ratB", 1]] and units(by_box)[-1] == ["box 2", 3]
    named = pb.read(tmp_path, mapping=BY_TRIAL, column={"subject": "file_1", "session": "file_2"})
    assert units(named) == [["ratA", "day7"], ["ratA", "day8"], ["ratB", "day7"]]
