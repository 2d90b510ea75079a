"""Rollout: let a model act in a task, and record what a lab would."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from puzzlebox.core.agent import Agent, Memory
from puzzlebox.core.noise import Noise
from puzzlebox.core.record import Floats, Integers, to_device
from puzzlebox.core.task import Script, World
from puzzlebox.engine.backend import across_cores, compiled, computing, kept, lane_count
from puzzlebox.engine.replay import into_batches
from puzzlebox.engine.xla.lanes import in_lanes, record_steps
from puzzlebox.errors import PuzzleboxError, unknown_name

MOST_ROWS = 200_000_000
_NUMBERS_PER_CALL = 1 << 18  # drawn or recorded: few enough to stay in cache


@dataclass(frozen=True)
class Rollout:
    """The rows of all runs, one run after another."""

    rows: dict[str, NDArray[Any]]
    starts: Integers  # each run's first row, then the number of rows
    memory: Memory  # each run's memory after its last row, with runs first


class _Carry(NamedTuple):
    memory: Memory
    world: Any
    previous: dict[str, Array]


class _Program:
    """A model and a task, compiled for one batch of lanes."""

    def __init__(
        self, model: type[Agent], task: World, notes: tuple[str, ...] | bool, entries: int, width: int, cue: Any
    ) -> None:
        self.model, self.task, self.notes = model, task, notes
        values = jax.ShapeDtypeStruct((entries,), np.float64)
        prompt = {name: jax.ShapeDtypeStruct(shape, dtype) for name, shape, dtype in cue}
        opening, each_step = Noise(), Noise()
        with computing():
            first = jax.eval_shape(lambda values: self._fresh(values, opening), values)
            _, self.row = jax.eval_shape(partial(self._step, noise=each_step), values, first, prompt)
        self.opening_draws, self.step_draws = opening.used, each_step.used
        numbers = self.step_draws + sum(column.size for column in self.row.values())
        self.room = int(np.clip(_NUMBERS_PER_CALL // (numbers * min(width, 32)), 8, 8192))
        self.begin: Callable[..., _Carry] = compiled(lambda *own: in_lanes(self._begin, own))
        self.advance: Callable[..., tuple[_Carry, Any]] = compiled(self._advance)

    def _fresh(self, values: Array, noise: Noise) -> _Carry:
        world = jax.tree.map(lambda leaf: jnp.asarray(leaf).astype(jnp.result_type(leaf)), self.task.start(noise))
        return _Carry(self.model.running(self.task.layout, values, None, noise).memory, world, {})

    def _begin(self, own: tuple[Array, Array], _: None) -> _Carry:
        opening = self.model.opening_row()
        blank = {name: jnp.full(like.shape, opening.get(name, 0), like.dtype) for name, like in self.row.items()}
        return self._fresh(own[0], Noise(own[1]))._replace(previous=blank)

    def _step(self, values: Array, carry: _Carry, prompt: dict[str, Array], noise: Noise) -> tuple[_Carry, Any]:
        agent = self.model.running(self.task.layout, values, carry.memory, noise)
        world = self.task.prompted(carry.world, prompt) if prompt else carry.world
        world, row = agent.act(self.task, world, carry.previous)
        for name in agent.notes if self.notes is True else self.notes or ():
            if name not in agent.notes:
                raise unknown_name("latent variable", name, agent.notes)
            row[f"{name}_model" if name in row else name] = agent.notes[name]
        row = {name: jnp.asarray(column).astype(jnp.result_type(column)) for name, column in row.items()}
        world = jax.tree.map(_like, carry.world, world)
        return _Carry(agent.finish(), world, row), OrderedDict(row)

    def _advance(
        self, values: Array, carry: _Carry, draws: Array, stop: Array, at: Array, count: Array, script: dict[str, Array]
    ) -> tuple[_Carry, Any]:
        def one(own: Any, script: dict[str, Array]) -> tuple[_Carry, Any]:
            values, before, draws, stop, index = own
            prompt = {name: column.at[index].get(mode="clip") for name, column in script.items()}
            after, row = self._step(values, before, prompt, Noise(draws))
            kept = jax.tree.map(lambda new, old: jnp.where(row["clock"] <= stop, new, old), after.memory, before.memory)
            return after._replace(memory=kept), row

        def step(carry: _Carry, time: Array) -> tuple[_Carry, Any]:
            return in_lanes(one, (values, carry, draws[time], stop, at + time), script)

        carry, rows = record_steps(step, carry, count, self.room)
        return carry, jax.tree.map(lambda column: jnp.moveaxis(column, 0, -1), rows)  # turned while still in cache


def _like(old: Array, new: Any) -> Array:
    if jnp.issubdtype(jnp.result_type(new), jnp.floating) and not jnp.issubdtype(old.dtype, jnp.floating):
        raise PuzzleboxError(
            "The task's `start` gives whole numbers where its `step` gives fractions. Start with floats."
        )
    return jnp.asarray(new).astype(old.dtype)


_program = kept(_Program)


def rollout(
    model: type[Agent],
    task: World,
    values: Floats,
    trials: int,
    seed: int | Sequence[int],
    notes: tuple[str, ...] | bool = False,
    script: Script | None = None,
) -> Rollout:
    """One run from a fresh memory for each row of `values`, with the latent variables named in `notes`.

    With a script, run i follows the script's run i, starting over when they are used up, and `trials` is ignored.
    The random numbers depend on the seed and the number of runs, and not on the number of cores.
    """
    runs = len(values)
    width = lane_count() if runs > 4 else 4
    stops, offsets = np.full(runs, float(task.stop(trials))), np.zeros(runs, np.int64)
    if script is not None:
        followed = np.arange(runs) % (len(script.starts) - 1)
        stops, offsets = np.diff(script.starts)[followed].astype(float), script.starts[followed]
    columns = to_device(script.columns) if script else {}
    cue = tuple((name, column.shape[1:], column.dtype) for name, column in columns.items())
    program = _program(model, task, notes, values.shape[1], width, cue)
    counts_trials = np.issubdtype(program.row["clock"].dtype, np.integer)
    if counts_trials and stops.sum() > MOST_ROWS:
        raise PuzzleboxError(f"That would be {stops.sum():,.0f} trials, and the limit is {MOST_ROWS:,}.")

    def run(first: int, into: dict[str, NDArray[Any]]) -> tuple[list[dict[str, Any]], Integers, Memory]:
        """One batch. Its rows go `into` arrays of ... x runs x steps, or are returned in pieces of that shape."""
        used = min(width, runs - first)
        own, stop, at = (into_batches(a[first : first + width], width, 1)[0] for a in (values, stops, offsets))
        own[:, used:] = own[:, :1]
        generator = np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed, spawn_key=(first,))))
        carry = program.begin(own, generator.random((program.opening_draws, width)))
        draws, pieces, steps = np.zeros((program.room, program.step_draws, width)), [], 0
        lengths, behind = np.zeros(used, np.int64), stop.max()
        while True:
            count = min(program.room, int(behind) if into else 64 + 4 * int(behind) if counts_trials else program.room)
            generator.random(out=draws[:count])
            carry, rows = program.advance(own, carry, draws, stop, at + steps, np.int64(count), columns)
            piece = {name: np.asarray(column)[..., :used, :count] for name, column in rows.items()}
            for name, target in into.items():
                target[..., first : first + used, steps : steps + count] = piece[name]
            pieces += [] if into else [piece]
            clock, steps = piece["clock"], steps + count
            running = clock[:, -1] <= stop[:used]
            lengths += count if running.all() else (clock <= stop[:used, None]).sum(axis=1)
            behind = (stop[:used] - clock[:, -1]).max()
            if not running.any() or (into and not behind):
                return (
                    pieces,
                    lengths,
                    jax.tree.map(lambda leaf: np.moveaxis(np.asarray(leaf), -1, 0)[:used], carry.memory),
                )
            if steps * runs > 2 * MOST_ROWS:
                raise PuzzleboxError(f"The simulation has passed the limit of {MOST_ROWS:,} rows without ending.")

    def blank(*shape: int) -> dict[str, NDArray[Any]]:
        return {name: np.empty((*like.shape, *shape), like.dtype) for name, like in program.row.items()}

    firsts, foreseen = range(0, runs, width), task.clock_counts_steps and stops.min() == stops.max() > 0
    rows = blank(runs, int(stops[0])) if foreseen else {}
    batches = list(across_cores(lambda first: run(first, rows), firsts))
    starts = np.concatenate([[0], np.cumsum(np.concatenate([lengths for _, lengths, _ in batches]))])
    if not foreseen:
        rows = blank(starts[-1])
        list(across_cores(lambda index: _unpack(*batches[index][:2], rows, starts[firsts[index]]), range(len(firsts))))
    rows = {name: np.moveaxis(rows[name].reshape(*like.shape, -1), -1, 0) for name, like in program.row.items()}
    return Rollout(rows, starts, jax.tree.map(lambda *parts: np.concatenate(parts), *(batch[2] for batch in batches)))


def _unpack(pieces: list[dict[str, Any]], lengths: Integers, rows: dict[str, NDArray[Any]], first_row: int) -> None:
    """Copy pieces of ... x runs x steps into one run's rows after another's."""
    for name, target in rows.items():
        parts, row = [piece.pop(name) for piece in pieces], first_row
        if len(parts) == 1:
            target[..., row : row + lengths.sum()] = parts[0][..., np.arange(parts[0].shape[-1]) < lengths[:, None]]
            continue
        for run, end in enumerate(first_row + np.cumsum(lengths)):
            for part in parts:
                if not (count := min(part.shape[-1], end - row)):
                    break
                target[..., row : row + count] = part[..., run, :count]
                row += count
