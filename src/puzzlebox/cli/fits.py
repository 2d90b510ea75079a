"""The commands `fit`, `compare` and `recover`."""

from typing import Literal

import puzzlebox as pb
from puzzlebox.cli import options as o
from puzzlebox.cli.options import Reading, named_values
from puzzlebox.cli.output import load, resumable, save, say, show

RANKING = (
    *("model", "n_parameters", "log_likelihood", "aic", "bic", "log_evidence", "elpd_loo"),
    *("held_out_log_likelihood", "gap_standard_error", "protected_exceedance", "share_of_predictable"),
)


def fit(
    *files: str,
    model: o.Model,
    method: o.Method = "mle",
    by: o.By = "subject",
    fix: o.Fix = None,
    free: o.Free = None,
    bounds: list[str] | None = None,
    prior: list[str] | None = None,
    effect: list[str] | None = None,
    chains: int = 4,
    max_draws: int = 5000,
    seed: o.Seed = 0,
    cluster: o.Cluster = None,
    checkpoint: o.Checkpoint = None,
    output: o.Output = None,
    overwrite: o.Overwrite = False,
    reading: Reading | None = None,
) -> None:
    """Estimate a model's parameters.

    Args:
        files: Tables, logs, or folders of them.
        bounds: Another range for a parameter: name=low,high.
        prior: Another prior for a parameter: 'name=beta(1.1,1.1)'.
        effect: What a parameter depends on, for em and bayes: 'learning_rate ~ drug + age'.
        chains: For bayes, the number of chains.
        max_draws: For bayes, the budget of draws for each chain.
    """
    data = load(files, reading, output, overwrite)
    with resumable(checkpoint, output) as pieces:
        result = pb.fit(
            model,
            data,
            method=method,
            by=by,
            fix=named_values("--fix", fix),
            free=free,
            bounds=named_values("--bounds", bounds),
            prior=named_values("--prior", prior),
            effect=effect,
            chains=chains,
            max_draws=max_draws,
            seed=seed,
            client=cluster,
            checkpoint=pieces,
        )
        show(result.parameters, ["subject", "session", *result.names, "log_likelihood", "n_choices", "status"])
        show(result.group)
        say(*result.notes)
        save(result, output, overwrite)


def compare(
    *files: str,
    model: o.Models,
    method: o.Method = "mle",
    by: o.By = "subject",
    fix: o.Fix = None,
    free: o.Free = None,
    seed: o.Seed = 0,
    cluster: o.Cluster = None,
    checkpoint: o.Checkpoint = None,
    output: o.Output = None,
    overwrite: o.Overwrite = False,
    reading: Reading | None = None,
) -> None:
    """Rank models by how well they predict held-out data.

    Args:
        files: Tables, logs, or folders of them.
    """
    data, fixed = load(files, reading, output, overwrite), named_values("--fix", fix)
    with resumable(checkpoint, output) as pieces:
        result = pb.compare(
            model, data, method=method, by=by, fix=fixed, free=free, seed=seed, client=cluster, checkpoint=pieces
        )
        show(result.table, RANKING)
        say(result.verdict, *result.notes)
        save(result, output, overwrite)


def recover(
    *files: str,
    model: o.Models,
    task: str | None = None,
    set: list[str] | None = None,
    subjects: int = 30,
    trials: int = 200,
    repeats: int = 4,
    method: Literal["mle", "map"] = "mle",
    effect: list[str] | None = None,
    within: bool = False,
    studies: int = 200,
    seed: o.Seed = 0,
    cluster: o.Cluster = None,
    checkpoint: o.Checkpoint = None,
    output: o.Output = None,
    overwrite: o.Overwrite = False,
    reading: Reading | None = None,
) -> None:
    """Find out whether a design can identify parameters and models, and detect an effect.

    Args:
        files: Your own data, whose design is used at the fitted values.
        task: The task to simulate; with files, their schedule where the table does not reveal it.
        set: The group's typical value of a parameter, or a setting of the task: name=value.
        subjects: The number in one study.
        trials: The number for each subject.
        repeats: How many studies of each model to simulate.
        method: How each simulated subject is fitted.
        effect: A difference on the link scale, to find the power for: learning_rate=0.5.
        within: Every subject is in both conditions, and not in one of two groups.
        studies: How many studies to simulate for the power.
    """
    from puzzlebox.results.storage import require_room

    data = load(files, reading, output, overwrite) if files else None
    if output and not files:
        require_room(output, overwrite)
    with resumable(checkpoint, output) as pieces:
        result = pb.recover(
            model,
            data,
            task=task,
            set=named_values("--set", set),
            subjects=subjects,
            trials=trials,
            repeats=repeats,
            method=method,
            effect=named_values("--effect", effect),
            within=within,
            studies=studies,
            seed=seed,
            client=cluster,
            checkpoint=pieces,
        )
        for table in (result.table, result.confusion, result.power):
            show(table)
        say(*result.notes)
        save(result, output, overwrite)
