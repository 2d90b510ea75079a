"""Compile a kernel for this processor with LLVM, keep it on disk, and run it on all cores."""

import ctypes
import threading
from array import array
from collections.abc import Callable, Hashable
from functools import cache
from typing import NamedTuple

import llvmlite
import numpy as np
from llvmlite import binding

from puzzlebox.arrays import Column, Integers
from puzzlebox.engine import stored_code
from puzzlebox.engine.native.graph import UnsupportedError
from puzzlebox.parallel.threads import stop_if_abandoned, together

HEADER = ("next_item", "items", "items_per_call", "spare_row", "order", "starts", "lengths")

_ROWS_PER_CALL = 1 << 21  # after which Ctrl-C gets its turn
_ROWS_WORTH_A_THREAD = 30_000
_ROWS_WORTH_THE_LOCK = 4000  # which takes tens of microseconds to hand to another thread and back

_compiling = threading.RLock()


class Processor(NamedTuple):
    """What the code is made for."""

    triple: str
    name: str
    features: str
    lanes: int  # two registers' worth of items, so that the arithmetic of one fills the waits of the other


@cache
def _processor() -> Processor:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    features = binding.get_host_cpu_features()
    lanes = 16 if features.get("avx512f") else 8 if features.get("avx") else 4
    return Processor(binding.get_process_triple(), binding.get_host_cpu_name(), features.flatten(), lanes)


def _target() -> binding.TargetMachine:
    triple, name, features, _ = _processor()
    return binding.Target.from_triple(triple).create_target_machine(name, features, opt=2, jit=True)


class Buffers:
    """Contiguous arrays, of the types and widths that a kernel was made for, and where they are."""

    def __init__(self, *arrays: Column) -> None:
        if not all(each.flags.c_contiguous for each in arrays):
            raise ValueError("a kernel needs contiguous arrays")
        self.kept, self.addresses = arrays, [each.ctypes.data for each in arrays]


_NO_SPANS = Buffers(np.zeros(0), np.zeros(0))


class Code:
    """A compiled kernel."""

    def __init__(self, machine_code: bytes) -> None:
        self._engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _target())  # which owns the code
        self._engine.add_object_file(binding.ObjectFileRef.from_data(machine_code))
        self._engine.finalize_object()
        address = self._engine.get_function_address("run")
        self._run = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address)
        self._run_briefly = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(address)  # without letting go of Python's lock

    def on_items(self, arrays: Buffers) -> Callable[[Integers], None]:
        """A function that runs a kernel without a loop on some items of these arrays."""
        numbers = sum(each[:1].size for each in arrays.kept)

        def run(items: Integers) -> None:
            order = np.ascontiguousarray(items, np.int64)
            self._share([0, len(items), len(items), 0], [Buffers(order), _NO_SPANS, arrays], numbers * len(items) // 4)

        return run

    def on_spans(self, starts: Integers, lengths: Integers, *arrays: Buffers, spare_row: int = 0) -> None:
        """Run a kernel over spans of rows, with those of similar length in one batch."""
        spans = Buffers(*(np.ascontiguousarray(each, np.int64) for each in ((-lengths).argsort(), starts, lengths)))
        count, rows = len(lengths), int(lengths.sum())
        self._share([0, count, count * _ROWS_PER_CALL // max(rows, 1), spare_row], [spans, *arrays], rows)

    def _share(self, numbers: list[int], arrays: list[Buffers], rows: int) -> None:
        for group in arrays:
            numbers += group.addresses
        arguments = (ctypes.c_int64 * len(numbers)).from_buffer(array("q", numbers))
        run = self._run if rows > _ROWS_WORTH_THE_LOCK else self._run_briefly

        def take_items(keeping_alive: object = arrays) -> None:  # a helper may outlast a caller that was interrupted
            while arguments[0] < arguments[1]:
                stop_if_abandoned()
                run(arguments)

        together(take_items, 1 + rows // _ROWS_WORTH_A_THREAD)


def code_for(name: Hashable, assemble: Callable[[Processor], str]) -> Code | None:
    """None for what cannot be compiled in this way. A name says all that the code computes, and finds it on disk."""
    with _compiling:
        key = repr((name, _processor(), llvmlite.__version__))
        if (machine_code := stored_code.load(key) if name else None) is None:
            try:
                machine_code = _target().emit_object(binding.parse_assembly(assemble(_processor())))
            except UnsupportedError:
                machine_code = b""
            if name:
                stored_code.store(key, machine_code)
        return Code(machine_code) if machine_code else None
