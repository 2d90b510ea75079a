"""Any discrete Gymnasium environment as a task."""

import copy
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count, product
from math import prod
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from puzzlebox.arrays import Integers
from puzzlebox.core import Layout, Noise, Outcome, Situation, Task
from puzzlebox.data.cleaning.choices import MAX_OPTIONS, MAX_STATES
from puzzlebox.engine.backend import Tree
from puzzlebox.errors import PuzzleboxError
from puzzlebox.parallel.threads import core_count
from puzzlebox.tasks.dynamics import END
from puzzlebox.tasks.finite import MDP, STEP_LIMIT

if TYPE_CHECKING:
    import gymnasium
    from gymnasium import Space

    Env = gymnasium.Env[Any, Any]

_PROBING_STEPS = 1000
_batch_numbers = count()


def load_gymnasium() -> ModuleType:
    """The Gymnasium package, which is an extra."""
    try:
        import gymnasium
    except ImportError:
        raise PuzzleboxError("This needs Gymnasium: pip install 'puzzlebox[gymnasium]'") from None
    return gymnasium


def _made(environment: "Env | str") -> "Env":
    gymnasium = load_gymnasium()
    try:
        return gymnasium.make(environment) if isinstance(environment, str) else environment
    except gymnasium.error.Error as error:
        raise PuzzleboxError(f"Gymnasium cannot make {environment!r}: {error}") from None


def _ranges(space: "Space[object]") -> list[range]:
    """The values that each coordinate of a discrete space can take."""
    spaces = load_gymnasium().spaces
    if isinstance(space, spaces.Discrete):
        return [range(space.start, space.start + space.n)]
    if isinstance(space, spaces.MultiDiscrete | spaces.Tuple):
        return [values for part in space for values in _ranges(part)]
    raise PuzzleboxError(f"Learners need Discrete observations, or tuples of them, not {space}. Wrap them into bins.")


class _View(NamedTuple):
    """What the engine knows of one copy of the environment."""

    batch: Tree
    steps: Tree  # taken in this episode
    state: Tree
    available: Tree
    reward: Tree  # as two 32-bit words: callbacks run in threads where JAX would round it to single precision
    done: Tree
    cut_off: Tree
    reached_state: Tree  # differs from `state` where the episode is over and the next has begun
    reached_available: Tree


@dataclass(frozen=True, eq=False)
class GymnasiumTask(Task):
    """Runs a copy of an environment for each learner. The engine calls back into Python at every step."""

    environment: "Env"
    step_limit: int = STEP_LIMIT
    _copies: OrderedDict[int, list["Env"]] = field(default_factory=OrderedDict, init=False, repr=False)

    __eq__, __hash__ = object.__eq__, object.__hash__

    @cached_property
    def _coordinates(self) -> list[range]:
        return _ranges(self.environment.observation_space)

    @cached_property
    def layout(self) -> Layout:
        actions = self.environment.action_space
        if not isinstance(actions, load_gymnasium().spaces.Discrete):
            raise PuzzleboxError(f"Learners need Discrete actions, not {actions}.")
        if prod(map(len, self._coordinates)) > MAX_STATES or actions.n > MAX_OPTIONS:
            raise PuzzleboxError(f"An environment can have at most {MAX_STATES:,} states and {MAX_OPTIONS:,} actions.")
        states = ("/".join(map(str, values)) for values in product(*self._coordinates))
        return Layout(tuple(map(str, _ranges(actions)[0])), tuple(states), multistep=True)

    def typical_rewards(self) -> ArrayLike:
        return self._random_rewards

    @cached_property
    def _random_rewards(self) -> list[float]:
        environment, generator, rewards = copy.deepcopy(self.environment), np.random.default_rng(0), [0.0]
        view = self._view(0, 0, *environment.reset(seed=0))
        for _ in range(_PROBING_STEPS):
            view = self._act(environment, 0, view.steps, generator.choice(np.flatnonzero(view.available)))
            rewards.append(view.reward)
        return rewards

    def _view(self, batch: int, steps: int, observation: object, info: dict[str, object]) -> _View:
        values = np.hstack(jax.tree.leaves(observation)) - [values.start for values in self._coordinates]
        state = np.ravel_multi_index(tuple(values), [len(values) for values in self._coordinates])
        available = np.asarray(info.get("action_mask", np.ones(len(self.layout.options))), bool)
        return _View(batch, steps, state, available, 0.0, False, False, state, available)

    def _act(self, environment: "Env", batch: int, steps: int, action: int) -> _View:
        observation, reward, ended, truncated, info = environment.step(int(self.layout.options[action]))
        cut_off = not ended and (truncated or 0 < self.step_limit <= steps + 1)
        # Some environments leave their observation space as they end.
        reached = None if ended else self._view(batch, steps + 1, observation, info)
        view = self._view(batch, 0, *environment.reset()) if reached is None or cut_off else reached
        reached = reached or view
        view = view._replace(reached_state=reached.state, reached_available=reached.available)
        return view._replace(reward=float(reward), done=ended or cut_off, cut_off=cut_off)

    def _open_all(self, seeds: Integers) -> list[_View]:
        # Nothing says when a batch of learners is done, but only one for each core is ever running.
        if len(self._copies) > 32 * core_count():
            self._copies.popitem(last=False)
        batch = next(_batch_numbers)
        copies = self._copies[batch] = [copy.deepcopy(self.environment) for _ in seeds]
        return [self._view(batch, 0, *one.reset(seed=int(seed))) for one, seed in zip(copies, seeds, strict=True)]

    def _act_all(self, batch: Integers, steps: Integers, actions: Integers) -> list[_View]:
        self._copies.move_to_end(batch[0])
        return list(map(self._act, self._copies[batch[0]], batch, steps, actions))

    def _call_back(self, function: Callable[..., list[_View]], *arguments: Array) -> _View:
        kinds = _View(np.int32, np.int32, np.int32, np.bool_, np.uint32, np.bool_, np.bool_, np.int32, np.bool_)
        mask = (len(self.layout.options),)
        shapes = _View(*[()] * len(kinds))._replace(available=mask, reached_available=mask, reward=(2,))

        def for_all_lanes(*given: Array) -> _View:
            columns = _View(*zip(*function(*(np.asarray(column).ravel() for column in given)), strict=True))
            columns = columns._replace(reward=np.array(columns.reward, "<f8").view("<u4"))
            lanes = np.shape(given[0])
            return _View(*(np.array(c, k).reshape(lanes + s) for c, k, s in zip(columns, kinds, shapes, strict=True)))

        results = _View(*map(jax.ShapeDtypeStruct, shapes, kinds))
        return jax.pure_callback(for_all_lanes, results, *arguments, vmap_method="broadcast_all")

    def start(self, noise: Noise) -> _View:
        return self._call_back(self._open_all, (noise.uniform() * 2**32).astype(jnp.uint32))

    def situation(self, world: _View) -> Situation:
        return Situation(world.state, world.available)

    def step(self, world: _View, choice: Array, noise: Noise) -> tuple[_View, Outcome]:
        world = self._call_back(self._act_all, world.batch, world.steps, jnp.argmax(choice).astype(jnp.int32))
        low, high = world.reward.astype(jnp.uint64)
        reward = jax.lax.bitcast_convert_type(high << 32 | low, jnp.float64)
        reached = Situation(world.reached_state, world.reached_available)
        return world, Outcome(reward, world.done, cut_off=world.cut_off, reached=reached)


def from_gymnasium(environment: "Env | str", step_limit: int = STEP_LIMIT) -> GymnasiumTask:
    """An environment, or its id, as a task. It needs discrete spaces, and `info["action_mask"]` is respected."""
    return GymnasiumTask(_made(environment), step_limit)


def gymnasium_mdp(environment: "Env | str") -> MDP:
    """The world of an environment that lists its transitions in `P`, as the toy-text ones do, for `planning`.

    Wrappers and action masks are left out, except for a time limit. It also simulates far faster than the environment.
    """
    environment = _made(environment)
    inner = environment.unwrapped
    if not (hasattr(inner, "P") and hasattr(inner, "initial_state_distrib")):
        raise PuzzleboxError("This environment does not list its transitions. Learners can run in `from_gymnasium`.")
    states = {
        state: {
            action: [{"p": p, "to": END if ends else to, "reward": reward} for p, to, reward, ends in outcomes]
            for action, outcomes in sorted(offers.items())
        }
        for state, offers in sorted(inner.P.items())
    }
    limit = getattr(environment.spec, "max_episode_steps", None) or STEP_LIMIT
    return MDP.from_table(states, dict(enumerate(inner.initial_state_distrib)), step_limit=limit)
