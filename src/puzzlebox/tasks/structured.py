"""Tasks with a structure to exploit: rooms, subtasks, and a cue to a hidden state."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array
from numpy.typing import ArrayLike

from puzzlebox.core import Layout, Noise, Outcome, Situation, Task
from puzzlebox.tasks.bandits import require, require_probabilities
from puzzlebox.tasks.worlds import Maze


@dataclass(frozen=True)
class Rooms(Maze, name="rooms"):
    """A `maze` of four rooms, with doorways at r2c5, r5c2, r5c8 and r8c5. Moves are free, and the goal pays 1."""

    grid: tuple[str, ...] = (
        "S...#....",
        ".........",
        "....#....",
        "....#....",
        "#.#####.#",
        "....#....",
        "....#..G.",
        ".........",
        "....#....",
    )
    step_reward: float = 0.0
    goal_reward: float = 1.0


@dataclass(frozen=True)
class Casino(Task, name="casino"):
    """Choose a casino, then one of two machines `plays` times. Reaching the casino's target wins 1, and else loses 1.

    The machines `a` and `b` give normal points, with means `machines` and standard deviation `sd`. A visit's target is
    normal too, around its casino's entry in `targets`. This is our formulation of the task of Diuk et al. (2013).
    """

    machines: tuple[float, float] = (2.0, 3.0)
    sd: float = 1.0
    targets: tuple[float, float] = (5.0, 6.0)
    target_sd: float = 1.0
    plays: int = 2

    def __post_init__(self) -> None:
        require(len(self.machines) == len(self.targets) == 2, "machines and targets must be two numbers each.")
        require(min(self.sd, self.target_sd) >= 0, "Neither sd nor target_sd can be negative.")
        require(1 <= self.plays <= 9, f"plays must lie between 1 and 9, not {self.plays}.")

    @property
    def layout(self) -> Layout:
        inside = (f"casino-{casino}-play-{play + 1}" for casino in "ab" for play in range(self.plays))
        return Layout(("a", "b"), (*inside, "outside"), multistep=True)

    def typical_rewards(self) -> ArrayLike:
        return (-1.0, 0.0, 1.0)

    def start(self, noise: Noise) -> tuple[Array, Array, Array]:
        """The state, the points still needed, and those that each machine would give next."""
        return jnp.int32(2 * self.plays), jnp.zeros(()), jnp.zeros(2)

    def situation(self, world: tuple[Array, ...]) -> Situation:
        return Situation(world[0], columns={"points_a": world[2][0], "points_b": world[2][1]})

    def step(self, world: tuple[Array, ...], choice: Array, noise: Noise) -> tuple[tuple[Array, ...], Outcome]:
        state, needed, points = world
        outside = state == 2 * self.plays
        done = ~outside & ((state + 1) % self.plays == 0)
        target = (choice * jnp.array(self.targets)).sum() + self.target_sd * noise.normal()
        needed = jnp.where(outside, target, needed - (choice * points).sum())
        state = jnp.where(outside, self.plays * choice.argmax(), jnp.where(done, 2 * self.plays, state + 1))
        points = ~done * (jnp.array(self.machines) + self.sd * noise.normal(2))
        return (state, needed, points), Outcome(jnp.where(done, jnp.where(needed <= 0, 1.0, -1.0), 0.0), done)


@dataclass(frozen=True)
class TMaze(Task, name="t-maze"):
    """One arm, drawn afresh for each trial, is the good one. A rat may first visit a `cue`, which pays nothing.

    The cue points to the good arm with probability `cue_validity`. The good arm pays 1 with probability
    `arm_reliability`, and the other with 1 minus that. This is our formulation of the T-maze of active inference.
    """

    cue_validity: float = 0.98
    arm_reliability: float = 0.9

    def __post_init__(self) -> None:
        require_probabilities("cue_validity", self.cue_validity)
        require_probabilities("arm_reliability", self.arm_reliability)

    @property
    def layout(self) -> Layout:
        return Layout(("cue", "left", "right"), ("cue-left", "cue-right", "start"), multistep=True)

    def start(self, noise: Noise) -> tuple[Array, Array]:
        """The state, and whether the left arm is the good one."""
        return jnp.int32(2), noise.bernoulli(0.5)

    def situation(self, world: tuple[Array, Array]) -> Situation:
        return Situation(world[0], jnp.array([world[0] == 2, True, True]))

    def step(self, world: tuple[Array, Array], choice: Array, noise: Noise) -> tuple[tuple[Array, Array], Outcome]:
        left, done = world[1], choice[0] == 0
        paid = ((choice[1] > 0) == left) == noise.bernoulli(self.arm_reliability)
        state = jnp.where(done, 2, left != noise.bernoulli(self.cue_validity))
        return (state, jnp.where(done, noise.bernoulli(0.5), left)), Outcome(done & paid, done)
