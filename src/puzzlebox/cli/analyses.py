"""The commands `analyze`, `check`, `search` and `reproduce`."""

from itertools import count
from pathlib import Path

import puzzlebox as pb
from puzzlebox.cli import options as o
from puzzlebox.cli.fits import RANKING
from puzzlebox.cli.options import Reading, named_values
from puzzlebox.cli.output import load, resumable, save_tables, say, show
from puzzlebox.errors import PuzzleboxError


def analyze(
    *files: str,
    model: list[str] | None = None,
    task: o.Schedule = None,
    by: o.By = "subject",
    fix: o.Fix = None,
    thorough: bool = False,
    seed: o.Seed = 0,
    cluster: o.Cluster = None,
    output: o.Output = None,
    overwrite: o.Overwrite = False,
    reading: Reading | None = None,
) -> None:
    """The whole job: describe, rank models, estimate, check, and write a report.

    Args:
        files: Tables, logs, or folders of them. With none, a simulated example.
        model: A candidate of your own, in place of those that suit the data. Repeat it for each.
        thorough: Add the slow parts: full Bayes, a search over parts, and a network as the ceiling.
    """
    names = (Path("puzzlebox-report" + f"-{number}" * (number > 1)) for number in count(1))
    folder, data = output or next(name for name in names if not name.exists()), None
    if files:
        data = load(files, reading, folder, overwrite)
    elif reading is not None and reading.keywords:
        raise PuzzleboxError("Options for reading need a file to read. With no file, analyze runs on an example.")
    else:
        from puzzlebox.analysis.example import example
        from puzzlebox.results.storage import hash_of, require_room

        require_room(folder, overwrite, hash_of(simulated := example()))
        say(simulated.summary())
    fixed = named_values("--fix", fix)
    result = pb.analyze(data, model=model, task=task, by=by, fix=fixed, thorough=thorough, seed=seed, client=cluster)
    show(result.comparison.table, [name for name in RANKING if name not in ("log_likelihood", "aic")])
    say("\n\n".join(result.answer))
    result.save(folder, overwrite=overwrite)
    say(f"\nThe report is {folder / 'report.html'}, and its tables are beside it.")


def check(
    *files: str,
    model: o.Model,
    task: o.Schedule = None,
    method: o.Method = "em",
    by: o.By = "subject",
    fix: o.Fix = None,
    copies: int = 99,
    seed: o.Seed = 0,
    output: o.Output = None,
    overwrite: o.Overwrite = False,
    reading: Reading | None = None,
) -> None:
    """Fit a model, let it run freely in your design, and list what it fails to reproduce.

    Args:
        files: Tables, logs, or folders of them.
        copies: How many times to simulate the experiment.
    """
    from puzzlebox.inference.likelihood import Likelihood
    from puzzlebox.simulation.design import design_of

    data, fixed = load(files, reading, output, overwrite), named_values("--fix", fix)
    design_of(data, task)  # an unknown schedule is refused before the fit
    has_group = bool(Likelihood.of(model, data, by).space.changed(fixed).free)
    fit = pb.fit(model, data, method=method if has_group else "mle", by=by, fix=fixed, seed=seed)
    result = pb.check(fit, task=task, copies=copies, seed=seed)
    show(result.table, ["statistic", "observed", "simulated", "lower", "upper", "p_value", "fails"])
    say(*(notes := (result.verdict, *result.failures, result.schedule)))
    save_tables("check", {"checks.csv": result.table}, data, notes, output, overwrite)


def search(
    *files: str,
    model: o.Model = "q-learning",
    part: list[str] | None = None,
    by: o.By = "subject",
    fix: o.Fix = None,
    cluster: o.Cluster = None,
    checkpoint: o.Checkpoint = None,
    output: o.Output = None,
    overwrite: o.Overwrite = False,
    reading: Reading | None = None,
) -> None:
    """Add and drop a learner's parts by held-out likelihood, and score the winner on untouched data.

    Args:
        files: Tables, logs, or folders of them.
        part: A part to try. Repeat it for each; by default all that suit the learner and the data.
    """
    data, fixed = load(files, reading, output, overwrite), named_values("--fix", fix)
    with resumable(checkpoint, output) as pieces:
        result = pb.search(model, data, parts=part, by=by, fix=fixed, client=cluster, checkpoint=pieces)
        show(result.table)
        say(*(notes := (result.verdict, *result.notes)))
        tables = {"search.csv": result.table, "search_steps.csv": result.steps}
        save_tables("search", tables, data, notes, output, overwrite)


def reproduce(*names: str, seed: o.Seed = 0, output: o.Output = None, overwrite: o.Overwrite = False) -> int:
    """Run classic results as experiments. Exits with 1 if one fails.

    Args:
        names: The phenomena to run; by default all.
    """
    from puzzlebox.report.gallery import gallery
    from puzzlebox.report.style import styled
    from puzzlebox.results.storage import require_room

    if output is not None:
        require_room(output, overwrite)
    result = pb.reproduce(*names, seed=seed)
    show(result.table if len(result.table) <= 40 else result.table.groupby("name")["holds"].all().reset_index())
    failed = [f"Fails: {row.name}, {row.quantity}." for row in result.table[~result.table["holds"]].itertuples()]
    say(*(notes := failed or [f"Every check holds, {len(result.table):,} in all."]))
    if output is not None:
        page = gallery(result.table, result.claims, result.sources, result.figures)
        files = {"reproductions.csv": result.table, "gallery.html": page}
        with styled():
            figures = {f"{name}.svg": figure for name, figure in result.figures.items()}
            save_tables("reproduce", files | figures, None, notes, output, overwrite)
    return 0 if result.holds else 1
