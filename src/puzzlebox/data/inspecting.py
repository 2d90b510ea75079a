"""`inspect`: what a file holds, and a draft of the mapping that would read it."""

import shlex
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import pandas as pd
import tomli_w

from puzzlebox.data.asking import Question, UnansweredError
from puzzlebox.data.cells import BLANKS, cell_text, listed, user_columns
from puzzlebox.data.events import Events
from puzzlebox.data.reading import interpret
from puzzlebox.data.settings import PathLike, ReadOptions, Settings, mapping_text, settle
from puzzlebox.data.sources.gathering import Loaded, Raw, load_source
from puzzlebox.data.trials import Trials
from puzzlebox.data.writing import protect, replacing
from puzzlebox.errors import DataError

_MOST_COLUMNS_SHOWN = 150


@dataclass(frozen=True, eq=False, repr=False)
class Inspection:
    """`data` is what `read` gives, or None while there are `questions`."""

    columns: pd.DataFrame  # for each: how many cells are filled, how many values differ, and the commonest
    contents: tuple[str, ...]  # the files and tables, and what was left out
    questions: tuple[Question, ...]
    data: Trials | Events | None
    settings: Settings
    sources: tuple[Path, ...]

    def __repr__(self) -> str:
        shown = self.columns.head(_MOST_COLUMNS_SHOWN)
        width = max(map(len, ["column", *shown["column"]]))
        rows = [tuple(shown.columns), *shown.itertuples(index=False)] if len(shown) else []
        lines = [f"{name:<{width}}  {filled:>8}  {distinct:>8}  {values}" for name, filled, distinct, values in rows]
        rest = self.columns["column"][_MOST_COLUMNS_SHOWN:]
        lines += [f"Further columns: {listed(rest, 1000)}."] * (len(rest) > 0)
        verdict = (
            self.data.summary()
            if self.data is not None
            else "\n\n".join(str(replace(each, draft="")) for each in self.questions)
        )
        return "\n\n".join(filter(None, ["\n".join(self.contents), "\n".join(lines), verdict]))

    def mapping(self, folder: PathLike = ".") -> str:
        """A mapping file for that folder: the options given so far, and each open question as a comment."""
        lines = [
            "# A mapping for --mapping. "
            + ("Uncomment one answer to each question." if self.questions else "Nothing is left to say.")
        ]
        # Dotted keys can be uncommented wherever they stand, as long as no table has been opened above them.
        lines += [_line(("column", role), text) for role, text in self.settings.column.items()]
        lines += [_line(("ignore", name), True) for name in self.settings.ignore]
        for question in self.questions:
            lines += ["", *_comment(question.text)]
            for flags, meaning in question.answers.items():
                remarks = [_one_line(meaning), *["with the line above"] * flags.count(" --")]
                lines += [
                    f"# {line}  # {remark}".rstrip("# ") for line, remark in zip(_as_toml(flags), remarks, strict=False)
                ]
        drafts = [question.draft for question in self.questions if question.draft]
        trials = None if any("[trials]" in draft for draft in drafts) else self.settings.trials
        given = mapping_text(replace(self.settings, column={}, ignore=(), trials=trials), Path(folder))
        return "\n\n".join(filter(None, ["\n".join(lines), given.strip(), *drafts])) + "\n"

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the draft mapping."""
        protect(self.sources, [Path(path)])
        with replacing(Path(path), overwrite) as temporary:
            temporary.write_text(self.mapping(Path(path).parent), encoding="utf-8")


def inspect(source: Raw, **read_options: Unpack[ReadOptions]) -> Inspection:
    """What a file holds, whether or not it can be read as it is, and a draft mapping with the open questions.

    Args:
        source: Anything that `read` accepts; further keywords go to `read`.
    """
    if isinstance(source, Trials | Events):
        raise DataError("These data have been read already. Print them, or give pb.inspect the file.")
    settings = settle(read_options)
    data = None
    questions: tuple[Question, ...] = ()
    loaded = Loaded(pd.DataFrame(), (), (), ())
    try:
        loaded = load_source(source, settings)
        data = interpret(loaded, settings)[0]
    except UnansweredError as error:
        questions = tuple(error.questions)
    except DataError as error:
        if loaded.table.empty:
            raise
        questions = (Question(str(error)),)
    table = loaded.table
    columns = [_described(name, table[name]) for name in user_columns(table)]
    kind = f" of {loaded.rig}" if loaded.rig else ""
    origin = f" in {listed(loaded.parts, 4, width=200)}" if loaded.parts else ""
    contents = [f"{len(table):,} rows{kind} and {len(columns):,} columns{origin}."] * (len(table) > 0)
    named = [file for file in (source, settings.covariates) if isinstance(file, str | Path)]
    return Inspection(
        pd.DataFrame(columns, columns=["column", "filled", "distinct", "values"]),
        (*contents, *(loaded.notes if data is None else ())),
        questions,
        data,
        settings,
        (*loaded.files, *map(Path, named)),
    )


def _described(name: str, column: pd.Series) -> tuple[str, int, int, str]:
    counts = column.value_counts()
    counts = counts[(counts > 0) & ~counts.index.astype("str").str.strip().str.lower().isin(BLANKS)]
    shown = {_one_line(cell_text(value))[:30]: count for value, count in counts.head(6).items()}
    if len(counts) <= 6 or counts.iloc[0] > 2 * counts.iloc[-1] + 2:
        values = ", ".join(f"{value} ({count:,})" for value, count in shown.items()) + ", ..." * (len(counts) > 6)
    else:
        values = ", ".join(_one_line(cell_text(value))[:30] for value in column.dropna().head(3)) + ", ..."
    return name, int(counts.sum()), len(counts), values


def _one_line(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _comment(text: str) -> list[str]:
    return [f"# {_one_line(line)}" for line in text.split("\n") if line]


def _line(keys: tuple[str, ...], value: Any) -> str:
    *tables, key = keys
    return "".join(f"{name}." for name in tables) + " ".join(tomli_w.dumps({key: value}, indent=0).split("\n")).strip()


def _as_toml(flags: str) -> list[str]:
    """Options of the command as lines of a mapping file."""
    words = [part for word in shlex.split(flags) for part in (word.split("=", 1) if word.startswith("--") else [word])]
    entries: dict[tuple[str, ...], Any] = {}
    for flag, value in zip(words[::2], words[1::2], strict=True):
        key = flag[2:].replace("-", "_")
        if key == "column":
            entries[key, value.partition("=")[0]] = value.partition("=")[2]
        elif key == "ignore":
            entries[key, value] = True
        elif key in ("missed", "where"):
            entries.setdefault((key,), []).append(value)
        else:
            entries[key,] = value
    return [_line(keys, value) for keys, value in entries.items()]
