"""Ready-made finite worlds."""

from dataclasses import dataclass

import numpy as np

from puzzlebox.tasks.bandits import require, require_probabilities
from puzzlebox.tasks.dynamics import END
from puzzlebox.tasks.finite import MDP, FiniteWorld

_MOVES = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1)}


@dataclass(frozen=True)
class Tree(FiniteWorld, name="tree"):
    """Two choices of left or right lead to one of four payoffs: small enough to solve on paper.

    The best payoff lies down the branch that is worse on average. With `aliased`, the three forks look alike.
    """

    payoffs: tuple[float, ...] = (4.0, 0.0, 2.0, 3.0)  # left-left, left-right, right-left, right-right
    aliased: bool = False

    def build(self) -> MDP:
        require(len(self.payoffs) == 4, f"payoffs must be four numbers, not {self.payoffs}.")
        ends = [{"to": END, "reward": payoff} for payoff in self.payoffs]
        forks: dict[str, object] = {
            "start": {"left": "left", "right": "right"},
            "left": {"left": ends[0], "right": ends[1]},
            "right": {"left": ends[2], "right": ends[3]},
        }
        return MDP.from_table(forks, observations=dict.fromkeys(forks, "fork") if self.aliased else None)


@dataclass(frozen=True)
class PuzzleBox(FiniteWorld, name="puzzle-box"):
    """Thorndike's cat must `pull` a loop and then `push` the door to reach food. Its other acts only cost effort.

    The steps of an episode are the escape time. The acts and the numbers are our own.
    """

    food: float = 1.0
    effort: float = 0.05  # the cost of each act that does not end in escape

    def build(self) -> MDP:
        acts = ("claw", "bite", "squeeze", "reach", "sniff", "mew", "pull", "push")
        box = {
            state: {act: {"to": state, "reward": -self.effort} for act in acts} for state in ("latched", "unlatched")
        }
        box["latched"]["pull"]["to"] = "unlatched"
        box["unlatched"]["push"] = {"to": END, "reward": self.food}
        return MDP.from_table(box)


@dataclass(frozen=True)
class Maze(FiniteWorld, name="maze"):
    """A grid with a start `S`, a goal `G`, walls `#` and cliffs `C`. Every move costs 1, even into a wall.

    A cliff sends the learner back to the start. With probability `slip`, a move goes in a random direction. The state
    `r2c3` is row 2, column 3.
    """

    grid: tuple[str, ...] = ("...#G", ".#.#.", ".#...", "S..#.")
    step_reward: float = -1.0
    goal_reward: float = 0.0  # on top of the last step's
    cliff_reward: float = -100.0  # in place of the step's
    slip: float = 0.0

    def build(self) -> MDP:
        require_probabilities("slip", self.slip)
        cells = {(row, column): mark for row, line in enumerate(self.grid) for column, mark in enumerate(str(line))}
        marks = list(cells.values())
        valid = set(marks) <= set(".SG#C") and marks.count("S") == 1 and "G" in marks
        require(valid, "grid must be rows of the marks . S G # and C, with one S and at least one G.")
        names = {cell: f"r{cell[0] + 1}c{cell[1] + 1}" for cell, mark in cells.items() if mark in ".S"}
        start = names[list(cells)[marks.index("S")]]

        def move(cell: tuple[int, int], towards: str) -> dict[str, object]:
            target = (cell[0] + _MOVES[towards][0], cell[1] + _MOVES[towards][1])
            if cells.get(target) == "G":
                return {"to": END, "reward": self.step_reward + self.goal_reward}
            if cells.get(target) == "C":
                return {"to": start, "reward": self.cliff_reward}
            return {"to": names.get(target, names[cell]), "reward": self.step_reward}

        def outcomes(cell: tuple[int, int], meant: str) -> list[dict[str, object]]:
            chances = {towards: self.slip / 4 + (1 - self.slip) * (towards == meant) for towards in _MOVES}
            return [move(cell, towards) | {"p": chance} for towards, chance in chances.items() if chance]

        return MDP.from_table({name: {m: outcomes(cell, m) for m in _MOVES} for cell, name in names.items()}, start)


@dataclass(frozen=True)
class Cliff(Maze, name="cliff"):
    """Cliff walking (Sutton & Barto 2018): the shortest way, of 13 moves, runs along an edge where a fall costs 100."""

    grid: tuple[str, ...] = (*["." * 12] * 3, "S" + "C" * 10 + "G")


@dataclass(frozen=True)
class Aliased(FiniteWorld, name="aliased"):
    """Two states look alike. The right option pays 1 and swaps them; the wrong one pays -1. The task never ends.

    Option `a` is right in one state and `b` in the other. This is our form of the problem of Singh, Jaakkola & Jordan
    (1994). Choosing `a` with probability p earns -(2p - 1)^2 a step.
    """

    def build(self) -> MDP:
        states = {
            "1": {"a": {"to": "2", "reward": 1}, "b": {"to": "1", "reward": -1}},
            "2": {"a": {"to": "2", "reward": -1}, "b": {"to": "1", "reward": 1}},
        }
        return MDP.from_table(states, {"1": 0.5, "2": 0.5}, dict.fromkeys(states, "alike"))


@dataclass(frozen=True)
class Baird(FiniteWorld, name="baird"):
    """Baird's star: `solid` leads to state 7, and `dashed` to any of the other six. It pays nothing and never ends."""

    def build(self) -> MDP:
        dashed, solid = np.tile([1 / 6] * 6 + [0], (7, 1)), np.tile(np.eye(7)[6], (7, 1))
        return MDP.from_arrays(
            [dashed, solid], np.zeros(7), start=np.full(7, 1 / 7), states=list("1234567"), options=("dashed", "solid")
        )
