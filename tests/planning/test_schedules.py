import numpy as np
import pytest
from pytest import approx
from scipy.optimize import minimize, minimize_scalar

from puzzlebox.errors import PuzzleboxError
from puzzlebox.planning import schedules


def simulate_visits(baiting, stay_of, travel, delay, visits, seed):
    """Income by drawing every baiting, one visit at a time."""
    rng = np.random.default_rng(seed)
    now, earned, armed_at = 0.0, np.zeros(2), rng.exponential(1 / np.array(baiting))
    for visit in range(visits):
        side = visit % 2
        leaves = now + stay_of(rng, side)
        while max(armed_at[side], now + delay) <= leaves:
            earned[side] += 1
            armed_at[side] = max(armed_at[side], now + delay) + rng.exponential(1 / baiting[side])
        now = leaves + travel
    return earned / now


@pytest.mark.parametrize(("travel", "delay"), [(0, 0), (1, 0), (0, 2), (1.5, 2)])
def test_exponential_incomes_agree_with_simulation(travel, delay):
    baiting, leaving = (0.1, 0.05), (0.2, 0.5)
    simulated = simulate_visits(
        baiting, lambda rng, side: rng.exponential(1 / leaving[side]), travel, delay, 150_000, 1
    )
    assert schedules.exponential_incomes(baiting, leaving, travel, delay) == approx(simulated, rel=0.025)


def test_exponential_incomes_without_travel_by_hand():
    assert schedules.exponential_incomes((0.1, 0.05), (0.2, 0.5)) == approx([2 / 21, 3 / 70])


def test_matching_point_has_equal_returns_and_is_not_the_programmed_share():
    baiting = (1 / 8.55, 1 / 25.64)
    share = schedules.matching_share(baiting, 0.4)
    odds = np.sqrt(share / (1 - share))
    incomes = schedules.exponential_incomes(baiting, (0.4 / odds, 0.4 * odds))
    assert share == approx(incomes[0] / incomes.sum())
    assert share == approx(0.766, abs=5e-4)
    assert schedules.matching_share(baiting[::-1], 0.4) == approx(1 - share)
    assert schedules.matching_share((0.1, 0.1), 0.4, 1, 1) == 0.5


def test_alternation_income_agrees_with_simulation():
    simulated = simulate_visits((0.1, 0.05), lambda rng, side: (6, 2)[side], 1, 0, 100_000, 2).sum()
    assert schedules.alternation_income((0.1, 0.05), (6, 2), 1) == approx(simulated, rel=0.015)


@pytest.mark.parametrize(("baiting", "travel"), [((0.1, 0.05), 1), ((0.09, 0.1), 6), ((0.1, 0.1), 2), ((0.01, 0.3), 2)])
def test_best_alternation_agrees_with_a_numerical_search(baiting, travel):
    best = schedules.best_alternation(baiting, travel)
    search = minimize(
        lambda stays: -schedules.alternation_income(baiting, stays, travel),
        (5, 5),
        bounds=[(0, None)] * 2,
        method="SLSQP",
        options={"ftol": 1e-16, "maxiter": 500},
    )
    assert best.income == approx(-search.fun, abs=1e-9)
    assert best.stays == approx(search.x, abs=0.01, rel=1e-4)


def test_best_alternation_at_the_extremes():
    assert schedules.best_alternation((0.1, 0.05), 1).stays == approx((2.145, 0), abs=1e-3)
    assert schedules.best_alternation((0.1, 0.05), 0).income == approx(0.15)
    assert schedules.best_alternation((0.05, 0.1), 60) == schedules.Alternation((0, np.inf), 0.1)


def test_matching_and_maximizing_coincide_on_two_baited_options():
    share = schedules.trial_matching_share((0.3, 0.1))
    assert share == approx(0.3 * 0.9 / (0.3 * 0.9 + 0.1 * 0.7))
    assert schedules.trial_maximizing_share((0.3, 0.1)) == approx(share)
    assert schedules.trial_income((0.3, 0.1), share) == approx(0.3505, abs=5e-5)


def test_matching_loses_on_interval_against_ratio():
    schedule = {"probabilities": (0.1, 0.25), "baited": (True, False)}
    search = minimize_scalar(lambda share: -schedules.trial_income(share=share, **schedule), bounds=(0, 1))
    assert schedules.trial_matching_share(**schedule) == approx(1 / 3)
    assert schedules.trial_maximizing_share(**schedule) == approx(1 / 9) == approx(search.x, abs=1e-4)


def test_only_exclusive_choice_matches_when_returns_never_meet():
    assert schedules.trial_matching_share((0.7, 0.3), (False, False)) == 1
    assert schedules.trial_matching_share((0.4, 0.2), (True, False)) == 1
    assert schedules.trial_matching_share((0.2, 0.4), (False, True)) == 0


@pytest.mark.parametrize(("rich", "lean"), [(0.3, 0.1), (0.2, 0.2), (0.9, 0.01), (0.4, 0.05)])
def test_best_trial_alternation_agrees_with_enumeration(rich, lean):
    runs = np.arange(1, 2000)
    incomes = ((1 - (1 - rich) ** 2) + (runs - 1) * rich + (1 - (1 - lean) ** (runs + 1))) / (runs + 1)
    best = schedules.best_trial_alternation((rich, lean))
    assert best.stays == (runs[incomes.argmax()], 1)
    assert best.income == approx(incomes.max())


def test_history_trap():
    assert [schedules.history_trap_income(share) for share in (0, 1)] == approx([0.7, 0.3])


def test_impossible_schedules_are_refused():
    with pytest.raises(PuzzleboxError, match="leaving_rates"):
        schedules.exponential_incomes((0.1, 0.1), (0, 1))
    with pytest.raises(PuzzleboxError, match="exceed 1"):
        schedules.trial_matching_share((30, 90))
    with pytest.raises(PuzzleboxError, match="travel"):
        schedules.best_alternation((0.1, 0.1), -1)
