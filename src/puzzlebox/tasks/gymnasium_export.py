"""Any task in trials as a Gymnasium environment."""

from dataclasses import replace
from functools import cache
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from puzzlebox.core import Noise, Task
from puzzlebox.core.task import WorldState
from puzzlebox.engine.backend import Tree, compiled, computing
from puzzlebox.errors import PuzzleboxError
from puzzlebox.tasks.catalogue import TaskLike, catalogue
from puzzlebox.tasks.catalogue import task as find_task
from puzzlebox.tasks.finite import FiniteWorld
from puzzlebox.tasks.gymnasium_import import load_gymnasium


class _Steps:
    """A task's `start` and `step`, compiled for one learner. Each also returns the situation that follows."""

    def __init__(self, task: Task) -> None:
        self.task = replace(task, step_limit=0) if isinstance(task, FiniteWorld) else task
        opening, each_step = Noise(), Noise()
        with computing():
            world, _ = jax.eval_shape(lambda: self._start(opening))
            jax.eval_shape(lambda world: self._step(world, jnp.asarray(0), each_step), world)
        self.opening_draws, self.step_draws = opening.used, each_step.used
        self.start = compiled(lambda draws: self._start(Noise(draws)))
        self.step = compiled(lambda world, action, draws: self._step(world, action, Noise(draws)))

    def _seen(self, world: WorldState) -> dict[str, Tree]:
        state, available, columns, _ = self.task.situation(world)
        mask = jnp.ones(len(self.task.layout.options)) if available is None else available
        return {**columns, "state": 0 if state is None else state, "action_mask": mask.astype(jnp.int8)}

    def _start(self, noise: Noise) -> tuple[WorldState, dict[str, Tree]]:
        world = jax.tree.map(lambda leaf: jnp.asarray(leaf).astype(jnp.result_type(leaf)), self.task.start(noise))
        return world, self._seen(world)

    def _step(
        self, before: WorldState, action: Array, noise: Noise
    ) -> tuple[WorldState, dict[str, Tree], dict[str, Tree]]:
        choice = jax.nn.one_hot(action, len(self.task.layout.options), dtype=float)
        world, outcome = self.task.step(before, choice, noise)
        world = jax.tree.map(lambda old, new: jnp.asarray(new).astype(old.dtype), before, world)
        told = {**outcome.columns, "reward": outcome.reward, "done": outcome.done}
        return world, self._seen(world), told if outcome.forgone is None else told | {"forgone": outcome.forgone}


def _as_numpy(entries: dict[str, Tree]) -> dict[str, Tree]:
    return {name: np.array(entry)[()] for name, entry in entries.items()}


@cache
def _environment_class(gymnasium: ModuleType) -> Any:
    class TaskEnvironment(gymnasium.Env):  # type: ignore[misc,name-defined]
        """A session runs on across episodes, until a reset with a seed or in the middle of an episode."""

        def __init__(self, task: Task) -> None:
            self.task = task
            self._steps: _Steps | None = None
            self.observation_space = gymnasium.spaces.Discrete(len(task.layout.states))
            self.action_space = gymnasium.spaces.Discrete(len(task.layout.options))
            # Counted here and not by the task, so that a truncated episode shows the state that it was cut off in.
            self.step_limit = task.step_limit if isinstance(task, FiniteWorld) and not task.continuing else 0
            self._between_episodes, self._count = False, 0

        @property
        def steps(self) -> _Steps:
            self._steps = self._steps or _Steps(self.task)
            return self._steps

        def __getstate__(self) -> dict[str, object]:
            return vars(self) | {"_steps": None}  # compiled code can be neither copied nor pickled

        def _observation(self) -> tuple[np.int64, dict[str, Tree]]:
            info = _as_numpy(self._seen)
            return np.int64(info.pop("state")), info

        def reset(self, *, seed: int | None = None, options: object = None) -> tuple[np.int64, dict[str, Tree]]:
            super().reset(seed=seed)
            if seed is not None or not self._between_episodes:
                steps = self.steps
                self._world, self._seen = steps.start(self.np_random.random(steps.opening_draws))
            self._between_episodes, self._count = False, 0
            return self._observation()

        def step(self, action: int) -> tuple[np.int64, float, bool, bool, dict[str, Tree]]:
            if not self.action_space.contains(action):
                raise PuzzleboxError(f"An action is a whole number below {self.action_space.n}, not {action!r}.")
            if not (offered := np.asarray(self._seen["action_mask"]))[action]:
                action = self.np_random.choice(np.flatnonzero(offered))
            steps = self.steps
            draws = self.np_random.random(steps.step_draws)
            self._world, self._seen, told = steps.step(self._world, np.int64(action), draws)
            told, (state, info) = _as_numpy(told), self._observation()
            self._between_episodes, self._count = bool(told.pop("done")), self._count + 1
            cut_off = not self._between_episodes and 0 < self.step_limit <= self._count
            return state, float(told.pop("reward")), self._between_episodes, cut_off, told | info | {"action": action}

    return TaskEnvironment


def _environment(task: TaskLike, **settings: object) -> Any:
    if not isinstance(found := find_task(task, **settings), Task):
        raise PuzzleboxError(f"{found.name} runs in continuous time, so it has no steps for Gymnasium to take.")
    return _environment_class(load_gymnasium())(found)


def to_gymnasium(task: TaskLike, **settings: object) -> Any:
    """A task as a Gymnasium environment, whose observations and actions are indices into its states and options.

    `info["action_mask"]` marks the options on offer. Any other is replaced by a random one of those, and
    `info["action"]` says which was taken.
    """
    environment = _environment(task, **settings)
    given = {"task": environment.task}
    environment.spec = load_gymnasium().envs.registration.EnvSpec("puzzlebox/task-v0", _environment, kwargs=given)
    return environment


def register_gymnasium() -> list[str]:
    """Let `gymnasium.make("puzzlebox/NAME-v0", **settings)` find every task in trials, and return those ids."""
    gymnasium = load_gymnasium()
    ids = {f"puzzlebox/{name}-v0": name for name, member in catalogue().items() if issubclass(member, Task)}
    for key, name in ids.items():
        if key not in gymnasium.registry:
            gymnasium.register(key, _environment, kwargs={"task": name})
    return list(ids)
