"""Neurodata Without Borders, in HDF5 or Zarr: tables of intervals, and time series as traces or as events."""

import io
import pickle
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from puzzlebox.data.cells import listed
from puzzlebox.data.formats.request import Request, library
from puzzlebox.data.formats.sheets import from_frame
from puzzlebox.errors import DataError

_MOST_CHANNELS = 1_000
# All that the library itself pickles: arrays of references and of text.
_PLAIN_DATA = {("numpy", "ndarray"), ("numpy", "dtype"), ("hdmf_zarr.utils", "ZarrReference")} | {
    (f"numpy.{core}.{module}", name)
    for core in ("core", "_core")
    for module, name in (("multiarray", "_reconstruct"), ("multiarray", "scalar"), ("numeric", "_frombuffer"))
}


def is_zarr(path: Path) -> bool:
    """Whether a folder is one NWB file."""
    return path.suffix.casefold() in (".nwb", ".zarr") and any(
        (path / name).is_file() for name in (".zgroup", "zarr.json")
    )


def read_nwb(path: Path, request: Request) -> pd.DataFrame:
    """The trials, or the intervals or series that the user names, or else every series of time stamps as events."""
    pynwb = library("pynwb", "nwb", path)
    try:
        with warnings.catch_warnings(action="ignore"), _opened(path, pynwb) as file:
            content = file.read()
            series = _by_name([item for item in content.objects.values() if isinstance(item, pynwb.TimeSeries)])
            table, used = _table(path, dict(content.intervals), series, request)
            start = content.session_start_time.strftime("%Y-%m-%dT%H:%M:%S")
            facts = {"subject": content.subject and content.subject.subject_id, "session": content.session_id or start}
    except DataError:
        raise
    except Exception as error:  # HDF5 but not NWB, or damaged; the libraries have errors of every kind for it
        raise DataError(f"Cannot read {path} as NWB: {str(error)[:300]}") from error
    for name in (name for name in (*content.intervals, *series) if name not in used):
        request.pass_over(path, name)
    facts = {} if table.attrs.get("trace") else facts | {"session_start": start}
    result = from_frame(table.assign(**{name: fact for name, fact in facts.items() if fact and name not in table}), 1)
    result.attrs["rig"] = table.attrs.get("rig", "")
    return result


def _table(
    path: Path, intervals: Mapping[str, Any], series: Mapping[str, Any], request: Request
) -> tuple[pd.DataFrame, list[str]]:
    """The table, and the names of what went into it."""
    if request.tables:
        names = request.selected(path, [*intervals, *series])
    elif request.events or "trials" not in intervals:
        return _events(path, intervals, series)
    else:
        names = ["trials"]
    if names[0] not in intervals:
        return _trace(path, {name: series[name] for name in names}), names
    if len(names) > 1:
        raise DataError(f"Name one table of intervals in {path}, or some time series, and not {listed(names)}.")
    table = intervals[names[0]].to_dataframe(index=True, exclude={"timeseries"} & set(intervals[names[0]].colnames))
    # Some labs keep choices and rewards as series with one sample in each trial.
    each = {name: item for name, item in series.items() if name not in table and _one_a_trial(item, table)}
    table = table.reset_index(drop=True).assign(**{name: item.data[:] for name, item in each.items()})
    return table, [*names, *each]


def _one_a_trial(series: Any, trials: pd.DataFrame) -> bool:
    if np.shape(series.data) != (len(trials),):
        return False
    return np.array_equal(trials["start_time"].searchsorted(_times(series), "right"), np.arange(1, len(trials) + 1))


def _by_name(series: list[Any]) -> dict[str, Any]:
    names = pd.Series([item.name for item in series], dtype="str")
    shared = set(names[names.duplicated()])
    return {f"{item.parent.name}.{item.name}" if item.name in shared else item.name: item for item in series}


def _times(series: Any) -> Any:
    return np.asarray(series.get_timestamps()[:], float)


def _trace(path: Path, series: Mapping[str, Any]) -> pd.DataFrame:
    """A row for each time at which any of the series has a sample, and a column for each channel."""
    frames = []
    for name, item in series.items():
        shape = np.shape(item.data)
        if len(shape) > 2 or np.prod(shape[1:]) > _MOST_CHANNELS:
            raise DataError(f"{name} in {path} has the shape {shape}. A trace has at most {_MOST_CHANNELS:,} channels.")
        values = np.asarray(item.get_data_in_units()).reshape(shape[0], -1)
        columns = [name] if values.shape[1] == 1 else [f"{name}_{n + 1}" for n in range(values.shape[1])]
        frames.append(pd.DataFrame(values, pd.Index(_times(item), name="time"), columns))
    table = pd.concat(frames, axis=1, sort=True).reset_index()
    table.attrs["trace"] = True
    return table


def _events(path: Path, intervals: Mapping[str, Any], series: Mapping[str, Any]) -> tuple[pd.DataFrame, list[str]]:
    stamped = {name: item for name, item in series.items() if item.timestamps is not None and np.ndim(item.data) == 1}
    frames = []
    if "trials" in intervals:  # first, so that what happens as a trial starts is part of it
        trials = intervals["trials"].to_dataframe(index=True)
        frames.append(trials.assign(time=trials["start_time"], event="trial start"))
    for name, item in stamped.items():
        frames.append(pd.DataFrame({"time": _times(item), "event": name, name: item.data[:]}))
    if not frames:
        raise DataError(
            f"{path} has no trials and no events. Name a table with --table: {listed([*intervals, *series])}"
        )
    table = pd.concat(frames, ignore_index=True).sort_values("time", kind="stable")
    table.attrs["rig"] = "NWB"
    return table, ["trials", *stamped]


@contextmanager
def _opened(path: Path, pynwb: Any) -> Iterator[Any]:
    if not path.is_dir():
        with pynwb.NWBHDF5IO(path, "r") as file:
            yield file
        return
    backend, codecs = library("hdmf_zarr", "zarr", path), library("numcodecs", "zarr", path)

    # A Zarr store names its own codecs, and the one for pickles would run whatever code the store holds.
    def decode(_: Any, buffer: Any, out: Any = None) -> Any:
        content = _PlainUnpickler(io.BytesIO(bytes(buffer))).load()
        if out is not None:
            np.copyto(out, content)
        return content if out is None else out

    opener = backend.NWBZarrIO
    if (path / ".zgroup").is_file() and hasattr(backend, "NWBZarrV2IO"):  # since hdmf-zarr 0.14, for older stores
        opener = partial(backend.NWBZarrV2IO, allow_pickle=True)
    usual = codecs.registry.codec_registry["pickle"]
    codecs.register_codec(type("Pickle", (usual,), {"decode": decode}))
    try:
        with opener(str(path), "r") as file:
            yield file
    finally:
        codecs.register_codec(usual)


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _PLAIN_DATA:
            raise pickle.UnpicklingError(f"it holds a pickle that would run {module}.{name}")
        return super().find_class(module, name)
