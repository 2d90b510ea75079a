"""Replay: feed a model the recorded rows, and get their likelihood and its latent variables.

The unit of work is a span: consecutive rows, replayed from a fresh memory with parameters of their own. Spans of
similar length share a batch of lanes, and the loop runs only as far as the longest, so no shape depends on the data.
Small steps run as native code. The loops here serve large ones, and the plain path.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from weakref import WeakKeyDictionary

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray

from puzzlebox.arrays import Floats, Integers
from puzzlebox.core.agent import IMPROPER, Row, improper
from puzzlebox.core.record import Record
from puzzlebox.engine.backend import compiled, engine_name, in_lanes, kept, lane_count
from puzzlebox.engine.batches import columns_of, into_batches, record_steps, row_at
from puzzlebox.engine.program import Leaves, Program, Steps
from puzzlebox.engine.tracing import names_of
from puzzlebox.parallel.threads import across_cores, core_count

OnDevice = dict[str, Array]

_BATCHES_PER_CALL = 96
_STEPS_WORTH_A_THREAD = 400
_STEPS_PER_CALL = 100_000  # of one batch's loop, after which Ctrl-C gets its turn
_STEPS_PER_RECORDING = 512
# Forward differentiation costs a replay per parameter and reverse a tape, which pays beyond about this many.
_MOST_FORWARD_PARAMETERS = 12
_MOST_WITH_INFORMATION = 40

_with_hoisted: WeakKeyDictionary[Record, dict[Steps, Record]] = WeakKeyDictionary()


def _span_total(steps: Steps, values: Array, start: Array, length: Array, columns: OnDevice, end: Array | int) -> Array:
    def advance(time: Array, state: tuple[Leaves, Array]) -> tuple[Leaves, Array]:
        # Past its end a span repeats its last row, so that it never meets another's data.
        memory, log_likelihood, _ = steps.step(values, state[0], row_at(columns, start + jnp.minimum(time, length - 1)))
        if isinstance(end, int):  # an overflow after the end would spoil a reverse gradient
            memory = jax.tree.map(partial(jnp.where, time < length), memory, state[0])
        return memory, state[1] + jnp.where(time < length, log_likelihood, 0.0)

    body = jax.checkpoint(advance, prevent_cse=False) if isinstance(end, int) else advance
    return lax.fori_loop(0, end, body, (steps.start(values), jnp.zeros(())))[1]


def _batch_totals(
    steps: Steps, free: tuple[int, ...], tape: int = 0
) -> Callable[[Array, Array, Array, Array, OnDevice], Array]:
    """A JAX function `(values, starts, lengths, count, columns)` for the first `count` of some batches of spans.

    Values are batches x entries x lanes. The result has the log-likelihood and then its gradient in the `free` entries
    along its middle axis. With a `tape` as long as the longest span, the gradient is taken in reverse.
    """
    total = partial(_span_total, steps)

    def forward(own: tuple[Array, Array, Array], shared: tuple[OnDevice, Array]) -> Array:
        values, start, length = own
        if not free:
            return total(values, start, length, *shared)[None]
        along = partial(jax.jvp, lambda values: total(values, start, length, *shared), (values,))
        directions = np.eye(len(values))[list(free)]
        value, gradient = jax.vmap(lambda direction: along((direction,)), out_axes=(None, 0))(directions)
        return jnp.concatenate([value[None], gradient])

    def reverse(values: Array, start: Array, length: Array, columns: OnDevice) -> Array:
        value, gradient = jax.value_and_grad(total)(values, start, length, columns, tape)
        return jnp.concatenate([value[None], gradient[np.array(free)]])

    def totals(values: Array, starts: Array, lengths: Array, count: Array, columns: OnDevice) -> Array:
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
def _compiled_totals(steps: Steps, free: tuple[int, ...], tape: int) -> Callable[..., Array]:
    return compiled(_batch_totals(steps, free, tape), (name := names_of(*steps)) and ("totals", name, free, tape))


def _tape_for(free: Sequence[int], longest: int) -> int:
    """The tape that `_batch_totals` should use: none for few parameters, and otherwise one of a few lengths."""
    return 0 if len(free) <= _MOST_FORWARD_PARAMETERS else 1 << max(int(longest) - 1, 15).bit_length()


def replay(
    program: Program,
    record: Record,
    values: Floats,
    spans: tuple[Integers, Integers],
    free: tuple[int, ...] = (),
    information: bool = False,
) -> Floats:
    """For each span and its row of `values`: the log-likelihood, and then its gradient in the `free` entries.

    If `information` is asked for and comes cheaply, there follows the upper triangle of the sum, over the rows, of the
    outer product of each row's gradient. It stands in for minus the Hessian, as in the BHHH method.
    """
    steps, results = program.steps, None
    if engine_name() == "fast":
        from puzzlebox.engine.native.running import totals

        information &= len(free) <= _MOST_WITH_INFORMATION
        results = totals(steps, record, values, spans, free, information)
        if results is None and np.isin(spans[0], record.memory_starts).all() and (lighter := _lighter(steps, record)):
            steps, record = lighter
            results = totals(steps, record, values, spans, free, information)
    results = _totals(steps, record, values, *spans, free) if results is None else results
    if (results[:, 0] == IMPROPER).any():
        raise improper(program.model.name)
    return results


def _lighter(steps: Steps, record: Record) -> tuple[Steps, Record] | None:
    """The part of a step that depends on the parameters, and a record with what it needs of the other part."""
    from puzzlebox.engine.native.hoisting import hoisted

    if not (parts := hoisted(steps)):
        return None
    if steps not in (known := _with_hoisted.setdefault(record, {})):
        unused = np.zeros((len(record.memory_starts) - 1, *steps.step.takes[0].shape))
        found = _latent_variables(parts.once, record, unused)
        known[steps] = replace(
            record, columns=record.columns | {name: found[name] for name in parts.once.step.returns[2]}
        )
    return parts.rest, known[steps]


def _totals(
    steps: Steps, record: Record, values: Floats, starts: Integers, stops: Integers, free: tuple[int, ...]
) -> Floats:
    width, lengths = lane_count(), (stops - starts).astype(np.int32)
    order = np.argsort(-lengths, kind="stable")
    longest, columns = lengths[order[::width]], columns_of(record)
    results = np.empty((len(order), 1 + len(free)))

    def run(batches: Integers) -> None:
        spans = order[batches[0] * width : (batches[-1] + 1) * width]
        own = (values[spans], starts[spans].astype(np.int32), lengths[spans])
        kernel = _compiled_totals(steps, free, _tape_for(free, longest[batches[0]]))
        totals = kernel(*(into_batches(a, width, _BATCHES_PER_CALL) for a in own), np.int32(len(batches)), columns)
        results[spans] = np.asarray(totals)[: len(batches)].swapaxes(1, 2).reshape(-1, 1 + len(free))[: len(spans)]

    if len(order):
        list(across_cores(run, _calls(longest, free)))
    return results


def _calls(longest: NDArray[np.int32], free: tuple[int, ...]) -> list[Integers]:
    """Consecutive batches for each call of the kernel, about equal in work and enough to occupy every core."""
    work = np.cumsum(longest + 1)
    shares = min(core_count(), 1 + work[-1] // _STEPS_WORTH_A_THREAD)
    shares *= 1 + work[-1] // (shares * _STEPS_PER_CALL)
    call = (work - (longest + 1) / 2) * shares // work[-1]
    if _tape_for(free, 1):
        call += np.cumsum(np.diff([_tape_for(free, length) for length in longest], prepend=0) != 0)
    groups = np.split(np.arange(len(longest)), np.flatnonzero(np.diff(call)) + 1)
    return [
        group[first : first + _BATCHES_PER_CALL]
        for group in groups
        for first in range(0, len(group), _BATCHES_PER_CALL)
    ]


@kept
def _recorder(steps: Steps) -> tuple[Callable[..., Leaves], Callable[..., tuple[Leaves, tuple[Array, Row]]]]:
    def begin(values: Array, lanes: Array) -> Leaves:
        return in_lanes(lambda own, _: steps.start(own[0]), (values, lanes))

    def one(own: tuple[Array, Leaves, Array], columns: OnDevice) -> tuple[Leaves, tuple[Array, Row]]:
        memory, log_likelihood, notes = steps.step(own[0], own[1], row_at(columns, own[2]))
        return memory, (log_likelihood, notes)

    def advance(
        values: Array, memory: Leaves, starts: Array, count: Array, columns: OnDevice
    ) -> tuple[Leaves, tuple[Array, Row]]:
        def step(memory: Leaves, time: Array) -> tuple[Leaves, tuple[Array, Row]]:
            return in_lanes(one, (values, memory, starts + time), columns)

        return record_steps(step, memory, count, _STEPS_PER_RECORDING)

    name = names_of(*steps)
    return compiled(begin, name and ("begin", name)), compiled(advance, name and ("record", name))


def latent_variables(program: Program, record: Record, values: Floats) -> dict[str, Floats]:
    """What the model notes on each row, and the row's `log_likelihood`. `values` has a row for each fresh memory."""
    variables = None
    if engine_name() == "fast":
        from puzzlebox.engine.native import running

        variables = running.latent_variables(program.steps, record, values)
    variables = _latent_variables(program.steps, record, values) if variables is None else variables
    if (variables["log_likelihood"] == IMPROPER).any():
        raise improper(program.model.name)
    return variables


def _latent_variables(steps: Steps, record: Record, values: Floats) -> dict[str, Floats]:
    begin, advance = _recorder(steps)
    width, starts, lengths = lane_count(), record.memory_starts[:-1], np.diff(record.memory_starts)
    order, columns = np.argsort(-lengths, kind="stable"), columns_of(record)
    _, total, noted = steps.step.returns
    shapes = noted | {"log_likelihood": total}
    variables = {name: np.empty((len(record.outcome), *like.shape)) for name, like in shapes.items()}

    def run(first: int) -> None:
        spans = order[first : first + width]
        own, start, length = (into_batches(array[spans], width, 1)[0] for array in (values, starts, lengths))
        memory = begin(own, start)
        for offset in range(0, length.max(), _STEPS_PER_RECORDING):
            count = min(_STEPS_PER_RECORDING, length.max() - offset)
            memory, (log_likelihood, notes) = advance(own, memory, start + offset, np.int64(count), columns)
            lane, time = np.nonzero(offset + np.arange(count) < length[:, None])
            for name, note in (*notes.items(), ("log_likelihood", log_likelihood)):
                variables[name][start[lane] + offset + time] = np.asarray(note)[time, ..., lane]

    list(across_cores(run, range(0, len(order), width)))
    return variables
