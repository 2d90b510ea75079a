"""Replay: feed a model the recorded rows, and get their likelihood and its latent variables.

The unit of work is a span: consecutive rows, replayed from a fresh memory with parameters of their own. Spans of
similar length share a batch of lanes, and the loop runs only as far as the longest, so no shape depends on the data.
"""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from puzzlebox.core.agent import Agent, Memory
from puzzlebox.core.record import Floats, Integers, Record
from puzzlebox.core.setting import Layout
from puzzlebox.engine.backend import across_cores, compiled, core_count, kept, lane_count, program_of
from puzzlebox.engine.xla.lanes import in_lanes, record_steps
from puzzlebox.errors import PuzzleboxError

Columns = dict[str, Array]

_BATCHES_PER_CALL = 96
_STEPS_WORTH_A_THREAD = 400
_STEPS_PER_RECORDING = 512
# Forward differentiation costs a replay per parameter and reverse a tape, which pays beyond about this many.
MOST_FORWARD_PARAMETERS = 12


def _step(
    model: type[Agent], layout: Layout, values: Array, memory: Memory, columns: Columns, index: Array
) -> tuple[Agent, Array]:
    agent = model.running(layout, values, memory)
    return agent, agent.replay({name: column.at[index].get(mode="clip") for name, column in columns.items()})


def traced_step(model: type[Agent], record: Record, entries: int) -> str:
    """The program that starts a model and replays one row, as text."""

    def first_step(values: Array, row: Columns) -> Any:
        agent = model.running(record.layout, values)
        return agent.replay(row), agent.memory

    return program_of(first_step, np.zeros(entries), {name: column[0] for name, column in record.columns.items()})


def _span_total(
    model: type[Agent], layout: Layout, values: Array, start: Array, length: Array, columns: Columns, steps: Any
) -> Array:
    def advance(time: Array, state: tuple[Memory, Array]) -> tuple[Memory, Array]:
        # Past its end a span repeats its last row, so that it never meets another's data.
        index = start + jnp.minimum(time, length - 1)
        agent, log_likelihood = _step(model, layout, values, state[0], columns, index)
        if isinstance(steps, int):
            agent.undo_unless(time < length, state[0])  # an overflow after the end would spoil a reverse gradient
        return agent.finish(), state[1] + jnp.where(time < length, log_likelihood, 0.0)

    body = jax.checkpoint(advance, prevent_cse=False) if isinstance(steps, int) else advance
    return lax.fori_loop(0, steps, body, (model.running(layout, values).memory, jnp.zeros(())))[1]


def batch_totals(
    model: type[Agent], layout: Layout, free: tuple[int, ...], tape: int = 0
) -> Callable[[Array, Array, Array, Array, Columns], Array]:
    """A JAX function `(values, starts, lengths, count, columns)` for the first `count` of some batches of spans.

    Values are batches x entries x lanes. The result has the log-likelihood and then its gradient in the `free` entries
    along its middle axis. With a `tape` as long as the longest span, the gradient is taken in reverse.
    """
    total = partial(_span_total, model, layout)

    def forward(own: tuple[Array, Array, Array], shared: tuple[Columns, Array]) -> Array:
        values, start, length = own
        if not free:
            return total(values, start, length, *shared)[None]
        along = partial(jax.jvp, lambda values: total(values, start, length, *shared), (values,))
        directions = np.eye(len(values))[list(free)]
        value, gradient = jax.vmap(lambda direction: along((direction,)), out_axes=(None, 0))(directions)
        return jnp.concatenate([value[None], gradient])

    def reverse(values: Array, start: Array, length: Array, columns: Columns) -> Array:
        value, gradient = jax.value_and_grad(total)(values, start, length, columns, tape)
        return jnp.concatenate([value[None], gradient[np.array(free)]])

    def totals(values: Array, starts: Array, lengths: Array, count: Array, columns: Columns) -> Array:
        def fill(batch: Array, results: Array) -> Array:
            own = (values[batch], starts[batch], lengths[batch])
            if tape:
                result = jax.vmap(reverse, in_axes=(-1, -1, -1, None), out_axes=-1)(*own, columns)
            else:
                result = in_lanes(forward, own, (columns, lengths[batch].max()))
            return lax.dynamic_update_index_in_dim(results, result, batch, 0)

        return lax.fori_loop(0, count, fill, jnp.zeros((len(values), 1 + len(free), values.shape[-1])))

    return totals


@kept
def _compiled_totals(model: type[Agent], layout: Layout, free: tuple[int, ...], tape: int) -> Callable[..., Array]:
    return compiled(batch_totals(model, layout, free, tape))


def into_batches(array: Any, width: int, batches: int, xp: Any = np) -> Any:
    """Spans x ... as batches x ... x lanes, filled up with zeros."""
    filler = xp.zeros((batches * width - len(array), *array.shape[1:]), array.dtype)
    return xp.moveaxis(xp.concatenate([array, filler]).reshape(batches, width, *array.shape[1:]), 1, -1)


def tape_for(free: Sequence[int], longest: int) -> int:
    """The tape that `batch_totals` should use: none for few parameters, and otherwise one of a few lengths."""
    return 0 if len(free) <= MOST_FORWARD_PARAMETERS else 1 << max(int(longest) - 1, 15).bit_length()


def require_likelihood(model: type[Agent]) -> None:
    """Refuse a model that cannot be replayed."""
    if not model.has_likelihood:
        raise PuzzleboxError(
            f"{model.name} has no likelihood: what it does depends on more than the record shows. "
            "Simulate it, or fit it to summaries of behaviour with `pb.fit_summaries`."
        )


def replay(
    model: type[Agent], record: Record, values: Floats, starts: Integers, stops: Integers, free: tuple[int, ...] = ()
) -> Floats:
    """For each span and its row of `values`: the log-likelihood, and then its gradient in the `free` entries."""
    require_likelihood(model)
    width, lengths = lane_count(), (stops - starts).astype(np.int32)
    order = np.argsort(-lengths, kind="stable")
    longest, columns = lengths[order[::width]], record.on_device
    results = np.empty((len(order), 1 + len(free)))

    def run(batches: Integers) -> None:
        spans = order[batches[0] * width : (batches[-1] + 1) * width]
        own = (values[spans], starts[spans].astype(np.int32), lengths[spans])
        kernel = _compiled_totals(model, record.layout, free, tape_for(free, longest[batches[0]]))
        totals = kernel(*(into_batches(a, width, _BATCHES_PER_CALL) for a in own), np.int32(len(batches)), columns)
        results[spans] = np.asarray(totals)[: len(batches)].swapaxes(1, 2).reshape(-1, 1 + len(free))[: len(spans)]

    if len(order):
        list(across_cores(run, _calls(longest, free)))
    return results


def _calls(longest: Any, free: tuple[int, ...]) -> list[Integers]:
    """Consecutive batches for each call of the kernel, about equal in work and enough to occupy every core."""
    work = np.cumsum(longest + 1)
    shares = min(core_count(), 1 + work[-1] // _STEPS_WORTH_A_THREAD)
    call = (work - (longest + 1) / 2) * shares // work[-1]
    if tape_for(free, 1):
        call += np.cumsum(np.diff([tape_for(free, length) for length in longest], prepend=0) != 0)
    groups = np.split(np.arange(len(longest)), np.flatnonzero(np.diff(call)) + 1)
    return [
        group[first : first + _BATCHES_PER_CALL]
        for group in groups
        for first in range(0, len(group), _BATCHES_PER_CALL)
    ]


@kept
def _recorder(model: type[Agent], layout: Layout) -> tuple[Callable[..., Any], Callable[..., Any]]:
    def begin(values: Array, lanes: Array) -> Memory:
        return in_lanes(lambda own, _: model.running(layout, own[0]).memory, (values, lanes))

    def one(own: tuple[Array, Memory, Array], columns: Columns) -> tuple[Memory, Any]:
        agent, log_likelihood = _step(model, layout, own[0], own[1], columns, own[2])
        notes = agent.notes | {"log_likelihood": log_likelihood}
        return agent.finish(), OrderedDict((name, jnp.asarray(note, float)) for name, note in notes.items())

    def advance(values: Array, memory: Memory, starts: Array, count: Array, columns: Columns) -> tuple[Memory, Any]:
        def step(memory: Memory, time: Array) -> tuple[Memory, Any]:
            return in_lanes(one, (values, memory, starts + time), columns)

        return record_steps(step, memory, count, _STEPS_PER_RECORDING)

    return compiled(begin), compiled(advance)


def latent_variables(model: type[Agent], record: Record, values: Floats) -> dict[str, Floats]:
    """What the model notes on each row, and the row's `log_likelihood`. `values` has a row for each fresh memory."""
    require_likelihood(model)
    begin, advance = _recorder(model, record.layout)
    width, starts, lengths = lane_count(), record.memory_starts[:-1], np.diff(record.memory_starts)
    order, columns = np.argsort(-lengths, kind="stable"), record.on_device
    quantities: dict[str, Floats] = {}

    def run(first: int) -> None:
        spans = order[first : first + width]
        own, start, length = (into_batches(array[spans], width, 1)[0] for array in (values, starts, lengths))
        memory = begin(own, start)
        for offset in range(0, length.max(), _STEPS_PER_RECORDING):
            count = min(_STEPS_PER_RECORDING, length.max() - offset)
            memory, notes = advance(own, memory, start + offset, np.int64(count), columns)
            lane, time = np.nonzero(offset + np.arange(count) < length[:, None])
            rows = start[lane] + offset + time
            for name, note in notes.items():
                if name not in quantities:
                    quantities[name] = np.empty((len(record.outcome), *note.shape[1:-1]))
                quantities[name][rows] = np.asarray(note)[time, ..., lane]

    run(0)  # alone, since it makes the arrays that the others fill
    list(across_cores(run, range(width, len(order), width)))
    return quantities
