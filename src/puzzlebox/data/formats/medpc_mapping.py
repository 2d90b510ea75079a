"""What a MED-PC program's arrays and codes mean, as the user states it; and a draft for those who have not yet."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
from numpy.typing import NDArray

from puzzlebox.data.asking import Question
from puzzlebox.data.events import STANDARD_EVENTS
from puzzlebox.data.formats.medpc_logs import Log, Variable
from puzzlebox.errors import DataError, unknown_name

LAYOUT_NEEDS = {
    "time.code": ("array",),
    "code+time": ("array",),
    "parallel": ("times", "codes"),
    "arrays": (),
    "trials": ("columns",),
}
USUAL_TICKS = (1.0, 0.1, 0.01, 0.002, 0.001)

_KINDS: dict[Any, Any] = {float: (int, float), int: int, bool: bool, str: str, Sequence[str]: list}


@dataclass(frozen=True)
class RigProgram:
    """The `[medpc]` table for one program. The fields are its keys."""

    layout: str
    seconds_per_tick: float = 1.0
    events: Mapping[str, str] = field(default_factory=dict)
    columns: Sequence[str] = ()
    width: int = 1
    count: str = ""
    array: str = ""
    times: str = ""
    codes: str = ""
    code_multiplier: int = 10_000
    skip: int = 0
    intervals: bool = False
    check_duration: bool = True
    schedule_changes: str = ""
    totals: Mapping[str, str] = field(default_factory=dict)

    @property
    def arrays(self) -> list[str]:
        """The variables that hold events. Their order settles ties in time, where a reward follows its response."""
        if named := [getattr(self, key) for key in LAYOUT_NEEDS[self.layout]]:
            return named
        kinds = {name: self.meaning(text)[0] for name, text in self.events.items()}
        last = max((place for place, kind in enumerate(kinds.values()) if kind == "response"), default=0)
        places = {name: max(n, last + 0.5) if kind == "reward" else n for n, (name, kind) in enumerate(kinds.items())}
        return sorted(kinds, key=places.__getitem__)

    def meaning(self, text: str) -> tuple[str, str | None]:
        """Split `response left` into event and option. Other names stay whole unless they end in an option."""
        first, _, rest = text.partition(" ")
        if first.lower() in STANDARD_EVENTS[:-1]:
            return first.lower(), rest or None
        name, _, last = text.rpartition(" ")
        return (name, last) if name and f"response {last}" in self.events.values() else (text, None)


def program_for(log: Log, mapping: Mapping[str, Any]) -> RigProgram:
    """The checked mapping for a session: the shared keys, overridden by the first matching entry of `programs`."""
    shared = {key: value for key, value in mapping.items() if key != "programs"}
    programs, name = mapping.get("programs", {}), log.header["MSN"]
    if not isinstance(programs, Mapping) or not all(isinstance(keys, Mapping) for keys in programs.values()):
        raise DataError('Give each program a table of its own, such as [medpc.programs."FR1*"].')
    own: Mapping[str, Any] = next(
        (keys for pattern, keys in programs.items() if name == pattern or fnmatchcase(name, pattern)), {}
    )
    if programs and not own and "events" not in shared:
        raise log.error(f"the mapping has no entry under [medpc.programs] for the program {name!r}.")
    return _checked({**shared, **own})


def _checked(keys: dict[str, Any]) -> RigProgram:
    kinds = {item.name: item.type for item in fields(RigProgram)}
    for key, value in keys.items():
        if key not in kinds:
            raise DataError(str(unknown_name("key of [medpc]", key, [*kinds, "programs"])))
        kind: Any = _KINDS.get(kinds[key], Mapping)
        if not isinstance(value, kind):
            raise DataError(f"In [medpc], {key} cannot be {value!r}.")
    if "layout" in keys and keys["layout"] not in LAYOUT_NEEDS:
        raise DataError(str(unknown_name("MED-PC layout", keys["layout"], LAYOUT_NEEDS)))
    timed = () if keys.get("layout") == "trials" else ("seconds_per_tick", "events")
    needed = ("layout", *timed, *LAYOUT_NEEDS.get(keys.get("layout", ""), ()))
    if missing := [key for key in needed if not keys.get(key)]:
        raise DataError(f"The [medpc] mapping needs: {', '.join(missing)}.")
    for key in ("seconds_per_tick", "code_multiplier", "width", "skip"):
        if not 0 < keys.get(key, 1) + (key == "skip") < np.inf:
            raise DataError(f"In [medpc], {key} must be {'0 or more' if key == 'skip' else 'positive'}.")
    for key in {"array", "times", "codes", "schedule_changes", "count"} & set(keys):
        keys[key] = keys[key].upper()
    events: dict[str, str] = {}
    for code, text in keys.get("events", {}).items():
        if (key := _event_key(str(code), keys["layout"])) in events:
            raise DataError(f"[medpc.events] names {key} twice.")
        events[key] = _event_text(key, text)
    _check_reward_options(list(events.values()))
    return RigProgram(**{**keys, "events": events})


def _check_reward_options(texts: list[str]) -> None:
    """A reward on a mistyped option would pass for a visit to a third one."""
    responded, rewarded = (
        {text.removeprefix(prefix).casefold() for text in texts if text.startswith(prefix)}
        for prefix in ("response ", "reward ")
    )
    if responded & rewarded and (stray := sorted(rewarded - responded)):
        raise DataError(
            f"[medpc.events] has 'reward {stray[0]}' but no 'response {stray[0]}'. Correct the option, add its "
            "response, or give the event another name if no response earns it."
        )


def _event_key(code: str, layout: str) -> str:
    if layout == "arrays" and re.fullmatch("[A-Za-z]", code):
        return code.upper()
    if layout != "arrays" and re.fullmatch("[0-9]+", code):
        return str(int(code))
    expected = "the letter of an array" if layout == "arrays" else "a whole number"
    raise DataError(f"With the layout {layout!r}, each key of [medpc.events] is {expected}, not {code!r}.")


def _event_text(key: str, text: Any) -> str:
    if not isinstance(text, str) or not text.strip():
        raise DataError(f'In [medpc.events], give {key} a meaning such as "response left", or remove its line.')
    first, *rest = text.split()
    if first.lower() in STANDARD_EVENTS:
        return " ".join([first.lower(), *rest])
    for intended in get_close_matches(first.lower(), ["response", "reward"], n=1, cutoff=0.8):
        if not first.lower().startswith(intended) or first.lower() == f"{intended}s":
            raise DataError(f"In [medpc.events], {key} is {text!r}. Did you mean {intended!r}?")
    return " ".join([first, *rest])


def split_time_and_code(values: NDArray[np.float64], decimals: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """`8575.030` is tick 8575 and code 30. Rounding to the written decimals first makes the split exact."""
    return np.divmod(np.rint(values * 10**decimals).astype(np.int64), 10**decimals)


def mapping_needed(logs: Sequence[Log]) -> Question:
    """The question for logs that came without a mapping: what they hold, and a draft to fill in."""
    log = max(logs, key=lambda log: sum(np.count_nonzero(variable.values) for variable in log.variables.values()))
    arrays = {name: variable for name, variable in log.variables.items() if variable.is_array}
    used = {name: np.trim_zeros(variable.values, "b") for name, variable in arrays.items()}
    listing = [
        f"  {name}: {len(values):,} values" + (f", from {values[0]:.15g} to {values[-1]:.15g}" if len(values) else "")
        for name, values in used.items()
    ]
    programs = list(Counter(log.header["MSN"] or "not named" for log in logs))
    text = (
        "A MED-PC log does not say what its numbers mean, so it needs a mapping.\n"
        f"Programs: {', '.join(programs[:3])}{', ...' if len(programs) > 3 else ''}. Arrays in {log.path}:\n"
        + "\n".join(listing)
        + "\nThe draft below is a guess: check it against your program. "
    )
    keys, ticks, counts = _guess(arrays, used)
    longest = max(map(len, used.values()), default=0)
    # Arrays that hold no rising times may have an element for each trial, and are then alike in length.
    lengths = Counter(len(values) for values in used.values() if len(values) > 5)
    length = max(lengths, key=lambda length: (lengths[length], length), default=longest)
    if len(ticks) < length and (lengths[length] > 1 or not len(ticks)):
        names = ", ".join(f'"{name}"' for name, values in used.items() if len(values) == length)
        text += "Save it as lab.toml and pass --mapping lab.toml, to be asked which column holds what."
        draft = ["[medpc]", 'layout = "trials"', f"columns = [{names}]  # an element for each trial"]
        draft.append('# If they are events, each timed from the last, see layout = "time.code" with intervals = true.')
        return Question(text, draft="\n".join(draft))
    last = float(ticks.max(initial=0))
    tick = next((tick for tick in USUAL_TICKS if last * tick <= log.duration + 2), 1.0)
    draft = [
        "[medpc]",
        *(f'{key} = "{value}"' for key, value in keys.items()),
        f"seconds_per_tick = {tick:g}  # puts the last event at {last * tick:,.0f} s"
        + (f" of {log.duration:,.0f} s" if log.duration >= 0 else ", but the header does not say how long it lasted"),
        "",
        "[medpc.events]",
        *(f'# {code} = ""  # {count:,} times' for code, count in list(counts.items())[:100]),
    ]
    text += (
        'Uncomment the codes that matter and name them ("response left", "reward left", "end"), save it as lab.toml '
        "and pass --mapping lab.toml."
    )
    return Question(text, draft="\n".join(draft))


def _guess(
    arrays: dict[str, Variable], used: dict[str, NDArray[np.float64]]
) -> tuple[dict[str, str], NDArray[Any], dict[Any, int]]:
    """The likeliest layout, its times in ticks, and how often each code occurs."""

    def rises(values: NDArray[Any]) -> bool:
        return len(values) > 1 and bool(np.all(np.diff(values) >= 0)) and values[-1] > values[0]

    def are_codes(codes: NDArray[Any]) -> bool:
        return bool(np.all((codes > 0) & (codes % 1 == 0))) and 1 < len(np.unique(codes)) <= min(len(codes) / 3, 90)

    def tally(codes: NDArray[Any]) -> dict[Any, int]:
        return dict(sorted(Counter(codes.astype(np.int64).tolist()).items()))

    for name in sorted(used, key=lambda name: -len(used[name])):
        values = used[name]
        ticks, codes = split_time_and_code(values, arrays[name].decimals)
        if rises(ticks) and are_codes(codes):
            return {"layout": "time.code", "array": name}, ticks, tally(codes)
        codes, ticks = np.divmod(values, RigProgram.code_multiplier)
        if rises(ticks) and are_codes(codes):
            return {"layout": "code+time", "array": name}, ticks, tally(codes)
        for other, codes in used.items():
            if rises(values) and other != name and len(codes) == len(values) and are_codes(codes):
                return {"layout": "parallel", "times": name, "codes": other}, values, tally(codes)
    times = {name: values for name, values in used.items() if rises(values)}
    return {"layout": "arrays"}, np.concatenate([[], *times.values()]), {name: len(times[name]) for name in times}
