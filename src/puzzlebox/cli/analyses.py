"""The commands `analyze`, `mechanisms`, `check`, `search` and `reproduce`."""

from itertools import count
from pathlib import Path

import puzzlebox as pb
from puzzlebox.cli import flags as o
from puzzlebox.cli.fits import RANKING
from puzzlebox.cli.flags import FitOptions, Reading
from puzzlebox.cli.output import PIECES, finish, keeping_interim, load, require_room, resumable, say, show, show_group
from puzzlebox.errors import PuzzleboxError
from puzzlebox.progress import typed_command

_VERDICTS = ("mechanism", "parameter", "term", "verdict", "log_evidence", "estimate", "lower", "upper")


def analyze(
    *files: str,
    model: list[str] | None = None,
    task: o.Schedule = None,
    stimuli: o.Stimuli = None,
    times: o.Times = False,
    thorough: bool = False,
    output: o.Output = None,
    overwrite: o.Overwrite = False,
    fitting: FitOptions | None = None,
    reading: Reading | None = None,
) -> None:
    """The whole job: find the mechanisms, estimate and check the model that holds them, and write a report.

    Args:
        files: Tables, logs, or folders of them. With none, a simulated example.
        model: A candidate of your own to follow, in place of that model. Repeat it for each.
        thorough: Add the slow parts: full Bayes, a search over parts, and a network as the ceiling.
    """
    if not files and reading is not None and reading.keywords:
        raise PuzzleboxError("Options for reading need a file to read. With no file, analyze runs on an example.")
    folder, data = output or _own_folder(), None
    if files:
        data = load(files, reading, pb.Analysis, folder, overwrite)
    else:
        from puzzlebox.analysis.example import example

        require_room(pb.Analysis, folder, overwrite, simulated := example())
        say(simulated.summary())
    with resumable(fitting, folder) as options, keeping_interim(folder):
        result = pb.analyze(
            data, model=model, task=task, stimuli=o.named(stimuli), times=times, thorough=thorough, **options
        )
        show(result.mechanisms.table if result.mechanisms else None, _VERDICTS, most_rows=None)
        show(result.comparison.table, [name for name in RANKING if name not in ("log_likelihood", "aic")])
        say("\n\n".join(result.answer))
        result.save(folder, overwrite=overwrite)
    say(f"\nThe report is {folder / 'report.html'}, and its tables are beside it.")


def _own_folder() -> Path:
    """A new one, or the one in which this command line was stopped."""
    from puzzlebox.results.storage import read_run

    def is_free(folder: Path) -> bool:
        if (run := folder / "run.json").exists() and (folder / PIECES).is_dir():
            return read_run(run).get("invocation") == typed_command.get()
        return not folder.exists() or [*folder.iterdir()] == [folder / PIECES]

    names = (Path("puzzlebox-report" + f"-{number}" * (number > 1)) for number in count(1))
    return next(name for name in names if not name.is_file() and is_free(name))


def mechanisms(
    *files: str,
    model: str | None = None,
    part: list[str] | None = None,
    stimuli: o.Stimuli = None,
    times: o.Times = False,
    output: o.Output = None,
    overwrite: o.Overwrite = False,
    fitting: FitOptions | None = None,
    reading: Reading | None = None,
) -> None:
    """Test each mechanism that the design can show with the others allowed for, and what a predictor moves.

    Args:
        files: Tables, logs, or folders of them.
        model: The learner that holds the mechanisms, in place of the one that suits the design.
        part: One of your own to test too, as my_file.py:MyPart. Repeat it for each.
    """
    data = load(files, reading, pb.Mechanisms, output, overwrite)
    with resumable(fitting, output) as options:
        result = pb.mechanisms(data, model=model, parts=part or (), stimuli=o.named(stimuli), times=times, **options)
        show(result.table, _VERDICTS, most_rows=None)
        finish(result, output, overwrite)


def check(
    *files: str,
    model: o.Model,
    task: o.Schedule = None,
    copies: int = 99,
    output: o.Output = None,
    overwrite: o.Overwrite = False,
    fitting: FitOptions | None = None,
    reading: Reading | None = None,
) -> None:
    """Fit a model (by default by em), let it run freely in your design, and list what it fails to reproduce.

    Args:
        files: Tables, logs, or folders of them.
        copies: How many replicates of the experiment to simulate.
    """
    from puzzlebox.inference.fitting import fitted
    from puzzlebox.inference.options import Fitting
    from puzzlebox.simulation import design_of

    data = load(files, reading, pb.FitCheck, output, overwrite)
    design_of(data, task)  # an unknown schedule is refused before the fit
    with resumable(fitting, output) as options:
        chosen = Fitting.of(options, method="em")
        fit = fitted(chosen.likelihoods([model], data)[0], data, chosen)
        result = pb.check(fit, task=task, copies=copies, seed=chosen.seed)
        show(result.table, ["statistic", "observed", "simulated", "lower", "upper", "p_value", "fails"])
        finish(result, output, overwrite)


def search(
    *files: str,
    model: o.Model = "q-learning",
    part: list[str] | None = None,
    output: o.Output = None,
    overwrite: o.Overwrite = False,
    fitting: FitOptions | None = None,
    reading: Reading | None = None,
) -> None:
    """Add and drop a learner's parts by held-out likelihood, and score the winner on untouched data.

    With --method map, em or bayes, the winner is also fitted to all the data.

    Args:
        files: Tables, logs, or folders of them.
        part: A part to try. Repeat it for each; by default all that suit the learner and the data.
    """
    data = load(files, reading, pb.Search, output, overwrite)
    with resumable(fitting, output) as options:
        result = pb.search(model, data, parts=part, **options)
        show(result.table)
        show_group(result.fit.group if result.fitting.of_group else None)
        finish(result, output, overwrite)


def reproduce(*names: str, seed: o.Seed = 0, output: o.Output = None, overwrite: o.Overwrite = False) -> int:
    """Run classic results as experiments. Exits with 1 if one fails.

    Args:
        names: The phenomena to run; by default all.
    """
    require_room(pb.phenomena.Reproduction, output, overwrite)
    result = pb.reproduce(*names, seed=seed)
    show(result.table if len(result.table) <= 40 else result.table.groupby("name")["holds"].all().reset_index())
    finish(result, output, overwrite)
    return 0 if result.holds else 1
