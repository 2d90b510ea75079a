"""The commands `fit`, `compare` and `recover`."""

import puzzlebox as pb
from puzzlebox.cli import flags as o
from puzzlebox.cli.flags import FitOptions, Reading, named_values
from puzzlebox.cli.output import finish, load, require_room, resumable, show, show_group

RANKING = (
    *("model", "n_parameters", "log_likelihood", "aic", "bic", "log_evidence", "elpd_loo"),
    *("held_out_log_likelihood", "gap_standard_error", "protected_exceedance", "share_of_predictable"),
)


def fit(
    *files: str,
    model: o.Model,
    output: o.Output = None,
    overwrite: o.Overwrite = False,
    fitting: FitOptions | None = None,
    reading: Reading | None = None,
) -> None:
    """Estimate a model's parameters, by mle unless another method is named.

    Args:
        files: Tables, logs, or folders of them.
    """
    data = load(files, reading, pb.Fit, output, overwrite)
    with resumable(fitting, output) as options:
        result = pb.fit(model, data, **options)
        show(result.parameters, ["subject", "session", *result.names, "log_likelihood", "n_choices", "status"])
        show_group(result.group)
        show(result.strategies)
        finish(result, output, overwrite)


def compare(
    *files: str,
    model: o.Models,
    output: o.Output = None,
    overwrite: o.Overwrite = False,
    fitting: FitOptions | None = None,
    reading: Reading | None = None,
) -> None:
    """Rank models by how well they predict held-out data.

    Args:
        files: Tables, logs, or folders of them.
    """
    data = load(files, reading, pb.Comparison, output, overwrite)
    with resumable(fitting, output) as options:
        result = pb.compare(model, data, **options)
        show(result.table, RANKING)
        finish(result, output, overwrite)


def recover(
    *files: str,
    model: o.Models,
    task: str | None = None,
    set: list[str] | None = None,
    subjects: int = 30,
    trials: int = 200,
    repeats: int = 4,
    within: bool = False,
    treated_trials: float | None = None,
    studies: int = 200,
    output: o.Output = None,
    overwrite: o.Overwrite = False,
    fitting: FitOptions | None = None,
    reading: Reading | None = None,
) -> None:
    """Find out whether a design can identify parameters and models, and detect an effect.

    Without files, --effect is a difference on the link scale to find the power for: learning_rate=0.5.

    Args:
        files: Your own data, whose design is used at the fitted values.
        task: The task to simulate; with files, their schedule where the table does not reveal it.
        set: The group's typical value of a parameter, or a setting of the task: name=value.
        subjects: The number in one study.
        trials: The number for each subject.
        repeats: How many studies of each model to simulate.
        within: Every subject is in both conditions, and not in one of two groups.
        treated_trials: The share of trials, at random, on which the effect acts, as a laser does.
        studies: How many studies to simulate for the power.
    """
    data = load(files, reading, pb.Recovery, output, overwrite) if files else None
    require_room(pb.Recovery, output, overwrite, data)
    size = {"subjects": subjects, "trials": trials, "repeats": repeats, "studies": studies}
    with resumable(fitting, output) as options:
        if not any("~" in effect for effect in options.get("effect", ())):
            options["effect"] = named_values("--effect", options.get("effect"))
        result = pb.recover(
            model,
            data,
            task=task,
            set=named_values("--set", set),
            within=within,
            treated_trials=treated_trials,
            **size | options,
        )
        for table in (result.table, result.confusion, result.power):
            show(table)
        finish(result, output, overwrite)
