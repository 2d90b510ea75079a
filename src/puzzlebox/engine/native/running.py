"""Replay, and updates of many small items, as native code. Each gives None for work that needs whole arrays."""

from collections.abc import Callable, Hashable

import jax
import numpy as np

from puzzlebox.arrays import Floats, Integers
from puzzlebox.core.record import Record
from puzzlebox.engine.backend import Tree, kept
from puzzlebox.engine.native.machine_code import Buffers, Code, Processor, code_for
from puzzlebox.engine.native.patterns import Pattern, rows_of
from puzzlebox.engine.native.recurrences import Kernel, recording, summing, updating
from puzzlebox.engine.program import RowShape, Steps, row_shape
from puzzlebox.engine.tracing import names_of


def _compiled(name: Hashable, recurrence: Callable[..., Kernel], *arguments: object) -> Code | None:
    def assemble(processor: Processor) -> str:
        from puzzlebox.engine.native.assembling import assembled  # only when the disk does not have the code

        return assembled(recurrence(*arguments), processor)

    return code_for(name, assemble)


def _expected(steps: Steps, spans: int) -> tuple[tuple[int, ...], RowShape]:
    return (spans, *steps.step.takes[0].shape), _row_of(steps)


@kept
def _row_of(steps: Steps) -> RowShape:
    return tuple((name, like.shape, like.dtype.str) for name, like in sorted(steps.step.takes[2].items()))


def _require(agrees: bool) -> None:
    if not agrees:  # native code would read past the end of an array
        raise ValueError("these are not the rows or the values that the model was traced for")


@kept
def _summing(steps: Steps, gaps: bool, free: tuple[int, ...], pattern: Pattern, information: bool) -> Code | None:
    name = (keys := names_of(*steps)) and ("totals", keys, gaps, free, pattern, information)
    return _compiled(name, summing, *steps, steps.step.takes, gaps, free, pattern, information)


def totals(
    steps: Steps,
    record: Record,
    values: Floats,
    spans: tuple[Integers, Integers],
    free: tuple[int, ...],
    information: bool,
) -> Floats | None:
    """What `replay` returns."""
    rows = rows_of(record)
    (starts, stops), period, size = map(rows.place_of, spans), len(rows.pattern), len(free)
    _require((values.shape, rows.shape) == _expected(steps, len(starts)))
    _require(stops.max(initial=0) <= len(rows.columns.kept[0]))
    if (period > 1 and (starts % period).any()) or not (
        code := _summing(steps, record.has_gaps, free, rows.pattern, information)
    ):
        return None
    results = np.empty((len(values), 1 + size + information * size * (size + 1) // 2))
    code.on_spans(starts, stops - starts, Buffers(np.ascontiguousarray(values, float)), rows.columns, Buffers(results))
    return results


@kept
def _recording(steps: Steps, gaps: bool) -> Code | None:
    return _compiled((keys := names_of(*steps)) and ("record", keys, gaps), recording, *steps, steps.step.takes, gaps)


def latent_variables(steps: Steps, record: Record, values: Floats) -> dict[str, Floats] | None:
    """What `replay.latent_variables` returns."""
    if not (code := _recording(steps, record.has_gaps)):
        return None
    (_, total, noted), count, starts = steps.step.returns, len(record.outcome), record.memory_starts
    _require((values.shape, row_shape(record.columns)) == _expected(steps, len(starts) - 1))
    given = [np.asarray(values, float), *(column for _, column in sorted(record.columns.items()))]
    log_likelihood, *notes = (np.empty((count + 1, *like.shape)) for like in (total, *noted.values()))
    buffers = Buffers(*map(np.ascontiguousarray, given), log_likelihood, *notes)
    code.on_spans(starts[:-1], np.diff(starts), buffers, spare_row=count)
    variables = dict(zip(noted, notes, strict=True)) | {"log_likelihood": log_likelihood}
    return {name: array[:count] for name, array in variables.items()}


@kept
def _updating(
    update: Callable[[Tree, Tree], Tree], name: Hashable, structure: Tree, shapes: tuple[Tree, ...]
) -> Code | None:
    return _compiled(name, updating, update, *structure.unflatten(jax.ShapeDtypeStruct(*each) for each in shapes))


def updater(
    update: Callable[[Tree, Tree], Tree], name: Hashable, state: Tree, given: Tree
) -> Callable[[Integers], None] | None:
    """What `in_place.updater` returns."""
    leaves, structure = jax.tree.flatten((state, given))
    code = _updating(update, name, structure, tuple((leaf.shape[1:], leaf.dtype) for leaf in leaves))
    return code.on_items(Buffers(*leaves)) if code else None
