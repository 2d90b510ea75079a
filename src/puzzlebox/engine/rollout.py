"""Rollout: let a model act in a task, and record what a lab would."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from puzzlebox.arrays import Columns, Floats, Integers
from puzzlebox.core.agent import Agent, Memory, Row
from puzzlebox.core.task import Script, World
from puzzlebox.engine.backend import Tree, compiled, in_lanes, kept, lane_count
from puzzlebox.engine.batches import into_batches, padded, record_steps, row_at
from puzzlebox.engine.pairing import Carry, Notes, Pairing
from puzzlebox.engine.program import RowShape, row_shape
from puzzlebox.engine.tracing import Traced, names_of
from puzzlebox.errors import PuzzleboxError
from puzzlebox.parallel.threads import across_cores

Seed = int | Sequence[int]

MOST_ROWS = 200_000_000
_NUMBERS_PER_CALL = 1 << 18  # drawn or recorded: few enough to stay in cache


@dataclass(frozen=True)
class Rollout:
    """The rows of all runs, one run after another."""

    rows: Columns
    starts: Integers  # each run's first row, then the number of rows
    memory: Memory  # each run's memory after its last row, with runs first


@dataclass(frozen=True, eq=False)
class Player:
    """A model in a task. It is traced on first use, and can then be rolled out any number of times."""

    model: type[Agent]
    task: World
    notes: Notes = False
    _pairings: dict[tuple[RowShape, RowShape], Pairing] = field(default_factory=dict, init=False)

    def pairing(self, entries: int, conditions: Columns, prompts: Columns) -> Pairing:
        """What it computes."""
        if (shapes := (row_shape(conditions), row_shape(prompts))) not in self._pairings:
            self._pairings[shapes] = Pairing.of(self.model, self.task, entries, self.notes, *shapes)
        return self._pairings[shapes]

    def rollout(
        self, values: Floats, trials: int, seed: Seed, script: Script | None = None, conditions: Columns | None = None
    ) -> Rollout:
        """One run from a fresh memory for each row of `values`, and of any `conditions` that the task is prompted with.

        With a script, run i follows the script's run i, starting over when they are used up, and `trials` is ignored.
        The random numbers depend on the seed and the number of runs, and not on the number of cores.
        """
        stops, offsets = np.full(len(values), float(self.task.stop(trials))), np.zeros(len(values), np.int64)
        if script is not None:
            followed = np.arange(len(values)) % (len(script.starts) - 1)
            stops[:], offsets = self.task.stop(np.diff(script.starts)[followed]), script.starts[followed]
        prompts = script.columns if script else {}
        pairing = self.pairing(values.shape[1], conditions or {}, prompts)
        runs = _Runs(pairing, _Lanes(values, stops, offsets, conditions or {}), padded(prompts), seed)
        if runs.counts_trials and stops.sum() > MOST_ROWS:
            raise PuzzleboxError(f"That would be {stops.sum():,.0f} trials, and the limit is {MOST_ROWS:,}.")
        foreseen = self.task.clock_counts_steps and stops.min() == stops.max() > 0
        rows, batches = runs.of_one_length(int(stops[0])) if foreseen else runs.of_any_length()
        memory = [np.concatenate(parts) for parts in zip(*(batch.memory for batch in batches), strict=True)]
        return Rollout(
            {name: np.moveaxis(rows[name].reshape(*like.shape, -1), -1, 0) for name, like in pairing.row.items()},
            _starts(batches),
            jax.tree.unflatten(pairing.memory_structure, memory),
        )


class _Lanes(NamedTuple):
    """What each run has of its own."""

    values: Floats
    stop: Floats  # the value of the clock at which it ends
    offset: Integers  # its first row in the script
    conditions: Columns


class _Batch(NamedTuple):
    """Some runs that stepped together."""

    pieces: list[Columns]  # each ... x runs x steps, unless they were written straight into the result
    lengths: Integers
    memory: list[np.ndarray]


class _Runs:
    """All the runs of one rollout, a batch of lanes at a time."""

    def __init__(self, pairing: Pairing, lanes: _Lanes, script: dict[str, Array], seed: Seed) -> None:
        self.pairing, self.lanes, self.script, self.seed = pairing, lanes, script, seed
        self.count = len(lanes.stop)
        self.width = lane_count() if self.count > 4 else 4
        self.firsts = range(0, self.count, self.width)
        self.counts_trials = np.issubdtype(pairing.row["clock"].dtype, np.integer)
        numbers = pairing.step_draws + sum(column.size for column in pairing.row.values())
        self.room = int(np.clip(_NUMBERS_PER_CALL // (numbers * min(self.width, 32)), 8, 8192))
        self.begin, self.advance = _kernels(pairing.begin, pairing.step, self.room)

    def of_one_length(self, steps: int) -> tuple[Columns, list[_Batch]]:
        """Where the length is known beforehand, each batch writes its rows in their final place."""
        rows = self._blank(self.count, steps)
        return rows, list(across_cores(partial(self._batch, into=rows), self.firsts))

    def of_any_length(self) -> tuple[Columns, list[_Batch]]:
        """Otherwise their pieces are laid end to end afterwards."""
        batches = list(across_cores(partial(self._batch, into={}), self.firsts))
        starts = _starts(batches)
        rows = self._blank(starts[-1])
        list(across_cores(lambda each: _unpack(each[0], rows, starts[each[1]]), zip(batches, self.firsts, strict=True)))
        return rows, batches

    def _blank(self, *shape: int) -> Columns:
        return {name: np.empty((*like.shape, *shape), like.dtype) for name, like in self.pairing.row.items()}

    def _batch(self, first: int, into: Columns) -> _Batch:
        width, used = self.width, min(self.width, self.count - first)
        lanes = jax.tree.map(lambda array: into_batches(array[first : first + width], width, 1)[0], self.lanes)
        lanes.values[:, used:] = lanes.values[:, :1]
        generator = np.random.Generator(np.random.SFC64(np.random.SeedSequence(self.seed, spawn_key=(first,))))
        carry = self.begin(lanes.values, generator.random((self.pairing.opening_draws, width)), lanes.conditions)
        draws, pieces, lengths = np.zeros((self.room, self.pairing.step_draws, width)), [], np.zeros(used, np.int64)
        taken, stop, remaining = 0, lanes.stop[:used], lanes.stop.max()
        while True:
            count = self._steps_for(remaining, exactly=bool(into))
            generator.random(out=draws[:count])
            place = (lanes.stop, lanes.offset)
            carry, rows = self.advance(lanes.values, carry, draws, place, np.int64(count), self.script)
            piece = {name: np.asarray(column)[..., :used, :count] for name, column in rows.items()}
            for name, target in into.items():
                target[..., first : first + used, taken : taken + count] = piece[name]
            pieces += [] if into else [piece]

            clock, taken = piece["clock"], taken + count
            running, remaining = clock[:, -1] <= stop, (stop - clock[:, -1]).max()
            lengths += count if running.all() else (clock <= stop[:, None]).sum(axis=1)
            if not running.any() or (into and not remaining):
                return _Batch(pieces, lengths, [np.moveaxis(np.asarray(leaf), -1, 0)[:used] for leaf in carry.memory])
            if taken * self.count > 2 * MOST_ROWS:
                raise PuzzleboxError(f"The simulation has passed the limit of {MOST_ROWS:,} rows without ending.")

    def _steps_for(self, remaining: float, exactly: bool) -> int:
        """How many steps the next call takes, with so much left on the clock. An episode may take several."""
        if exactly:
            return min(self.room, int(remaining))
        return min(self.room, 64 + 4 * int(remaining)) if self.counts_trials else self.room


@kept
def _kernels(begin: Traced, step: Traced, room: int) -> tuple[Callable[..., Carry], Callable[..., tuple[Carry, Row]]]:
    def one(own: Tree, script: dict[str, Array]) -> tuple[Carry, Row]:
        values, before, draws, stop, offset = own
        after, row = step(values, before, draws, row_at(script, offset + before.script_row))
        memory = jax.tree.map(partial(jnp.where, row["clock"] <= stop), after.memory, before.memory)
        return after._replace(memory=memory), row

    def advance(
        values: Array, carry: Carry, draws: Array, place: tuple[Array, Array], count: Array, script: dict[str, Array]
    ) -> tuple[Carry, Row]:
        def in_all(carry: Carry, time: Array) -> tuple[Carry, Row]:
            return in_lanes(one, (values, carry, draws[time], *place), script)

        carry, rows = record_steps(in_all, carry, count, room)
        return carry, jax.tree.map(lambda column: jnp.moveaxis(column, 0, -1), rows)  # turned while still in cache

    name = names_of(begin, step)
    return (
        compiled(lambda *own: in_lanes(lambda own, _: begin(*own), own), name and ("open", name)),
        compiled(advance, name and ("advance", name, room)),
    )


def _starts(batches: list[_Batch]) -> Integers:
    return np.concatenate([[0], np.cumsum(np.concatenate([batch.lengths for batch in batches]))])


def _unpack(batch: _Batch, rows: Columns, first_row: int) -> None:
    """Copy pieces of ... x runs x steps into one run's rows after another's."""
    lengths = batch.lengths
    for name, target in rows.items():
        parts, row = [piece.pop(name) for piece in batch.pieces], first_row
        if len(parts) == 1:
            target[..., row : row + lengths.sum()] = parts[0][..., np.arange(parts[0].shape[-1]) < lengths[:, None]]
            continue
        for run, end in enumerate(first_row + np.cumsum(lengths)):
            for part in parts:
                if not (count := min(part.shape[-1], end - row)):
                    break
                target[..., row : row + count] = part[..., run, :count]
                row += count
