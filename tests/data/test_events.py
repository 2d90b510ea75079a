import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from puzzlebox.data.events import events_from_table
from puzzlebox.errors import DataError

CUTS = ["time", "option", "duration", "reward", "destination"]


def events(*rows, **columns):
    return events_from_table(pd.DataFrame(rows, columns=["time", "event", "option"]).assign(**columns))


def rows_of(table, columns=CUTS):
    return list(table[columns].itertuples(index=False, name=None))


def test_segments_and_stays_by_hand():
    record = events(
        (0, "light", None),
        (1, "response", "left"),
        (3, "reward", "left"),
        (4, "response", "left"),
        (6, "reward", "right"),
        (6, "response", "right"),
        (9, "response", "left"),
        (10, "end", None),
        (11, "response", "right"),
    )
    assert rows_of(record.segments) == [
        (1, "left", 2, 1, -1),
        (3, "left", 3, 0, 1),
        (6, "right", 0, 1, -1),
        (6, "right", 3, 0, 0),
        (9, "left", 1, 0, -1),
    ]
    assert rows_of(record.stays, ["duration", "reward", "censored"]) == [(5, 1, False), (3, 1, False), (1, 0, True)]
    assert "after the end of their session, not analysed: 1" in record.summary()


def test_travel_belongs_to_no_segment():
    record = events(
        (0, "arrive", "a"),
        (2, "leave", "a"),
        (3, "arrive", "b"),
        (3, "reward", "b"),
        (7, "leave", "b"),
        (7.5, "end", None),
    )
    assert rows_of(record.segments) == [(0, "a", 2, 0, 1), (3, "b", 0, 1, -1), (3, "b", 4, 0, 0)]


def test_single_lever_needs_no_option_column():
    table = pd.DataFrame({"time": [1, 2, 5], "event": ["response", "reward", "end"], "amount": [None, 3, None]})
    assert rows_of(events_from_table(table).segments) == [(1, "lever", 1, 3, -1), (2, "lever", 3, 0, -1)]


def test_a_reward_with_no_option_goes_to_the_response_that_earned_it():
    record = events(
        (1, "response", "a"), (2, "reward", None), (2, "response", "b"), (3, "response", "a"), (3.1, "reward", None)
    )
    assert list(record.table["option"]) == ["a", "b", "b", "a", "a"]


def test_a_reward_named_for_what_it_is_makes_no_visit():
    record = events((1, "response", "a"), (2, "reward", "pellet"), (3, "response", "a"), (4, "response", "b"))
    assert rows_of(record.stays, ["option", "reward"]) == [("a", 1), ("b", 0)]
    assert (record.options, record.table["option"][1]) == (("a", "b"), "pellet")


def test_spelling_and_row_order_do_not_matter():
    clean = events((1, "response", "left"), (2, "response", "left"), (3, "response", "left"), (4, "response", "1"))
    messy = events((4, "Response", 1.0), (2, " response", "left "), (3, "RESPONSE", "Left"), (1, "response", "left"))
    assert messy.fingerprint() == clean.fingerprint()
    assert clean.fingerprint() != events((1, "response", "left"), (4, "response", "1")).fingerprint()


def test_sessions_are_in_natural_order_and_carry_only_constant_columns():
    rows = [(1, "response", "a"), (2, "response", "b")] * 2
    record = events(*rows, session=["s10", "s10", "s2", "s2"], dose=[5, None, 0, 0], force=[1, 2, 3, 4])
    assert rows_of(record.segments, ["session", "dose"]) == [("s2", 0), ("s2", 0), ("s10", 5), ("s10", 5)]
    assert "force" not in record.segments


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([(1, "response", "a"), ("soon", "response", "a")], "not a number of seconds in data row 2"),
        ([(1, "response", "a"), (2, "response", None)], "names no option"),
        ([(1, "end", None), (2, "response", "a"), (3, "end", None)], "second time"),
        ([(1, "responses", "a")], "Rename it to 'response'"),
    ],
)
def test_ambiguous_tables_are_refused(rows, message):
    with pytest.raises(DataError, match=message):
        events(*rows)


ACTS = st.tuples(st.integers(0, 3), st.sampled_from(["response", "reward"]), st.sampled_from("abc"))


@given(st.lists(st.lists(ACTS, min_size=1, max_size=12), min_size=1, max_size=3))
def test_segments_agree_with_a_plain_loop(sessions):
    rows, expected, options = [], [], sorted({option for acts in sessions for *_, option in acts})
    for session, acts in enumerate([*sessions, [(1, "response", option) for option in options]]):
        now, since, place = 0, None, None
        for gap, event, option in acts:
            now += gap
            rows.append((session, now, event, option))
            if option != place:
                if place:
                    expected.append((since, place, now - since, 0, options.index(option)))
                since, place = now, option
            if event == "reward":
                expected.append((since, place, now - since, 1, -1))
                since = now
        rows.append((session, now + 1, "end", None))
        expected.append((since, place, now + 1 - since, 0, -1))
    table = pd.DataFrame(rows, columns=["session", "time", "event", "option"])
    assert rows_of(events_from_table(table).segments) == expected
