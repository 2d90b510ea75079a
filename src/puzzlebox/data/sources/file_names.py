"""Subjects and sessions from the names of files, folders and sheets."""

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from puzzlebox.data.asking import Question, ask
from puzzlebox.data.cells import option

MEDPC = "MED-PC"
BIDS_FILE = "bids_file"  # the column that keeps each row's BIDS name, under which its regressors are exported
BIDS_NAME = re.compile(r"sub-[^\W_]+(_[^\W_]+-[^\W_]+)+_(events|beh)\.tsv")

_DATE = r"(?:19|20)\d\d[-_.]?(?:0[1-9]|1[0-2]|[A-Z][a-z]{2})[-_.]?[0-3]\d(?!\d)|\d\d?[-.]\d\d?[-.]\d{4}"
_DATE += r"|(?<![^\W_])[0-3]\d_?[0-3]\d_?20\d\d(?!\d)"
_DATE += r"|(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[0-3]\d_20\d\d"
_VISIT = r"(?i:session|sess|ses|day|run|visit)[-_ ]?\d+"
_NUMBERED = re.compile(r"[sSdD]?\d+")
_SESSION = re.compile(rf"{_DATE}|{_VISIT}|ses-.+|(?i:pre|post)")
_WORD = re.compile(rf"{_DATE}|{_VISIT}|(?:sub|ses)-[^\W_]+|[^\W\d_]+\d+(?=[sSdD]\d+\b)|(?:(?!{_VISIT})[^\W_])+")


@dataclass(frozen=True)
class Part:
    """One file, or one sheet of a workbook."""

    path: Path
    sheet: str
    columns: frozenset[str]
    rig: str = ""  # if the rows are a rig's log

    def __str__(self) -> str:
        return f"{self.path} (sheet {self.sheet})" if self.sheet else str(self.path)

    @property
    def stem(self) -> str:
        """The file's name without its suffixes."""
        return Path(self.path.name.removesuffix(".gz")).stem

    @property
    def is_bids(self) -> bool:
        """Whether the file is named as BIDS names the events of a run."""
        return bool(BIDS_NAME.fullmatch(self.path.name))


def name_columns(parts: Sequence[Part], wanted: Collection[str]) -> dict[str, list[str]]:
    """Those of `file`, `folder`, `sheet` and `file_1`, `file_2`... (the pieces between underscores) that are wanted."""
    columns = {
        "file": [part.stem for part in parts],
        "folder": [part.path.absolute().parent.name for part in parts],
        "sheet": [part.sheet for part in parts],
    }
    for name in wanted:
        if match := re.fullmatch(r"file_([1-9])", name):
            columns[name] = ["".join(part.stem.split("_")[int(match[1]) - 1 :][:1]) for part in parts]
    return {name: values for name, values in columns.items() if name in wanted}


def units_from_names(parts: Sequence[Part], has_subject: bool) -> tuple[list[str], list[str]]:
    """A subject and a session for each part; either list is empty if the names do not give it."""
    if standard := _bids(parts) or _ibl(parts) or _bpod(parts):
        return standard
    if len(parts) == 1:
        return [], []
    root = os.path.commonpath([part.path.absolute().parent for part in parts])
    texts = [f"{part.path.absolute().parent.relative_to(root)}/{part.stem}/{part.sheet}" for part in parts]
    words = [_WORD.findall(text) for text in texts]
    before, after = zip(*map(_split, words), strict=True)
    subjects, sessions = _differences(before), _differences(after)
    if has_subject:
        return [], _joined(sessions if all(sessions) else _differences(words))
    # In rat1_saline and rat1_amph, the second word may tell sessions apart, or animals of two groups.
    firsts = [
        found[0]
        for found in subjects
        if len(found) > 1 and re.search(r"\d", found[0]) and not _NUMBERED.fullmatch(found[1])
    ]
    if len(firsts) == len(parts) and len(set(firsts)) < len(set(_joined(subjects))):
        answers = {f"--column subject={_piece(parts, firsts)} --column session=file": "yes"}
        others = ",".join(f"{part.stem}={name}" for part, name in zip(parts, _joined(subjects), strict=True))
        answers[option("column", f"subject=file[{others}]" if any(sessions) else "subject=file")] = "no"
        ask(Question(f"Are all the files that begin with {firsts[0]} sessions of one subject?", answers))
    if any(sessions):
        return _joined(subjects if any(subjects) else before), _joined(sessions)
    # Names such as m1_2 give a subject and a session, but control_2 may be a group and a subject.
    numbered = all(len(found) == 2 and _NUMBERED.fullmatch(found[1]) for found in subjects)
    if not numbered or len({found[0] for found in subjects}) == len(parts):
        return _joined(subjects), []
    if not all(re.search(r"\d", found[0]) for found in subjects):
        owner, visit = (_piece(parts, words) for words in zip(*subjects, strict=True))
        answers = {f"--column subject={owner} --column session={visit}": "yes", "--column subject=file": "no"}
        ask(Question(f"Is {parts[0]} session {subjects[0][1]} of subject {subjects[0][0]}?", answers))
    return [found[0] for found in subjects], [found[1] for found in subjects]


def _piece(parts: Sequence[Part], words: Sequence[str]) -> str:
    """What `--column` calls the piece of the names that has these words."""
    places = [*(f"file_{place}" for place in range(1, 10)), "folder", "sheet"]
    columns = name_columns(parts, places)
    return next((name for name in places if columns[name] == list(words)), "NAME")


def _bpod(parts: Sequence[Part]) -> tuple[list[str], list[str]] | None:
    """Its files are named for the subject, the protocol and the time."""
    pattern = r"(.+)_[^_]+_(\d{8}_\d{6}|[A-Z][a-z]{2}\d\d_\d{4}_Session\d+)"
    found = [match for part in parts if part.rig == "Bpod" and (match := re.fullmatch(pattern, part.stem))]
    return ([match[1] for match in found], [match[2] for match in found]) if len(found) == len(parts) > 1 else None


def _bids(parts: Sequence[Part]) -> tuple[list[str], list[str]] | None:
    entities = [dict(re.findall(r"(?:^|_)(sub|ses|run|task)-([^\W_]+)", part.stem)) for part in parts]
    if not all("sub" in found for found in entities):
        return None
    keys = [key for key in ("ses", "task", "run") if len({found.get(key) for found in entities}) > 1]
    keys = keys or [key for key in ("ses", "run") if key in entities[0]][:1]
    subjects = [found["sub"] for found in entities]
    sessions = ["_".join(found.get(key, "1") for key in keys) for found in entities]
    return (
        (subjects, sessions if keys else []) if len(set(zip(subjects, sessions, strict=True))) == len(parts) else None
    )


def _ibl(parts: Sequence[Part]) -> tuple[list[str], list[str]] | None:
    found = [re.search(r"([^/]+)/(\d{4}-\d\d-\d\d)/(\d{3})/alf/", part.path.absolute().as_posix()) for part in parts]
    units = [(match[1], f"{match[2]}_{match[3]}") for match in found if match]
    return ([subject for subject, _ in units], [day for _, day in units]) if len(set(units)) == len(parts) else None


def _split(words: list[str]) -> tuple[list[str], list[str]]:
    """The words that may name the subject, and those that name the session, a time of day included."""
    subject: list[str] = []
    session: list[str] = []
    for word in words:
        time_of_day = subject and session and re.fullmatch(r"T?\d[\dhms]*", word)
        (session if _SESSION.fullmatch(word) or time_of_day else subject).append(word)
    return subject, session


def _differences(names: Sequence[list[str]]) -> list[list[str]]:
    """Each name without the words that all of them have in the same place."""
    if len({len(words) for words in names}) == 1:
        varying = [place for place, column in enumerate(zip(*names, strict=True)) if len(set(column)) > 1]
        return [[words[place] for place in varying] for words in names]
    places = list(zip(*names, strict=False))
    shared = next((place for place, column in enumerate(places) if len(set(column)) > 1), max(len(places) - 1, 0))
    return [words[shared:] for words in names]


def _joined(names: Sequence[list[str]]) -> list[str]:
    """A folder's name is often repeated in those of its files, and is given once."""
    return [
        "_".join(word for place, word in enumerate(words) if word.isdigit() or word not in words[:place]) or "1"
        for words in names
    ]
