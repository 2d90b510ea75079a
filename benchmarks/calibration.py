"""How often 95% intervals hold the truth, in seeded simulations of each design. Where that is 0, the rest are false.

`python benchmarks/calibration.py METHOD STUDIES [DESIGN ...]` runs a part. Sampling has two chains of 300 draws.
"""

import sys

import jax.numpy as jnp
import numpy as np
import pandas as pd
from common import row
from scipy.special import expit

import puzzlebox as pb

RATE, SHARPNESS = "learning_rate", "inverse_temperature"
CENTRE, SPREAD = np.array([-0.8, 1.4]), np.array([0.6, 0.4])


def subjects(generator, count):
    return CENTRE + SPREAD * generator.normal(size=(count, 2))


def simulated(linked, generator, sessions=1, trials=150, more=None, **options):
    """A session for each row of parameters on the link scale."""
    given = {RATE: expit(linked[:, 0]), SHARPNESS: np.exp(linked[:, 1])} | (more or {})
    seed = int(generator.integers(1 << 32))
    table = pb.simulate("q-learning", "reversal", given, subjects=len(linked), trials=trials, seed=seed, **options)
    subject, session = np.divmod(table["subject"] - 1, sessions)
    return table.assign(subject=subject, session=session)


def laser(generator):
    """On 30% of trials it blunts choice, and leaves learning alone."""
    more = {f"{SHARPNESS}:laser": generator.normal(-0.5, 0.2, 20)}
    effect = {"columns": {"laser": 0.3}, "effect": f"{SHARPNESS} ~ laser"}
    table = simulated(subjects(generator, 20), generator, trials=300, more=more, **effect)
    return table, {"effect": f"{RATE} ~ laser"}, {(RATE, "laser"): 0, (SHARPNESS, "laser"): -0.5}


def blocks_by_trait(generator):
    """The second half is volatile, and raises the learning rate less in the anxious."""
    trait = generator.normal(size=30)
    more = {f"{RATE}:volatile": generator.normal(0.5 - 0.3 * (trait - trait.mean()), 0.3), "centre of volatile": 0.5}
    effect = {"columns": {"volatile": np.repeat([0, 1], 100)}, "effect": f"{RATE} ~ volatile"}
    table = simulated(subjects(generator, 30), generator, trials=200, more=more, **effect)
    truths = {(RATE, "volatile"): 0.5, (RATE, "volatile:trait"): -0.3, (SHARPNESS, "volatile:trait"): 0}
    return table.assign(trait=trait[table["subject"]]), {"effect": f"{RATE} ~ volatile * trait"}, truths


def cross_over(generator):
    """The drug changes only the temperature."""
    linked = np.repeat(subjects(generator, 20), 2, axis=0) + generator.normal(0, 0.15, (40, 2))
    linked[1::2, 1] += generator.normal(-0.6, 0.2, 20)
    table = simulated(linked, generator, sessions=2)
    return (
        table.assign(drug=table["session"]),
        {"effect": f"{RATE} ~ drug"},
        {(RATE, "drug"): 0, (SHARPNESS, "drug"): -0.6},
    )


def unequal_groups(generator):
    """32 controls, and 8 patients with the same means who differ three times as much."""
    linked = CENTRE + SPREAD * generator.normal(size=(40, 2)) * np.repeat([0.6, 1.8], [32, 8])[:, None]
    table = simulated(linked, generator)
    truths = {(RATE, "patient"): 0, (SHARPNESS, "patient"): 0}
    return table.assign(patient=1 * (table["subject"] >= 32)), {"effect": f"{RATE} ~ patient"}, truths


def correlation(generator):
    linked = CENTRE + SPREAD * generator.multivariate_normal([0, 0], [[1, 0.4], [0.4, 1]], 40)
    truths = {(RATE, f"correlation with {SHARPNESS}"): 0.4, (RATE, "sd"): SPREAD[0], (RATE, "mean"): expit(CENTRE[0])}
    return simulated(linked, generator, trials=200), {}, truths


def two_visits(generator):
    linked = np.repeat(subjects(generator, 30), 2, axis=0) + [0.6, 0.25] * generator.normal(size=(60, 2))
    truths = {(RATE, "reliability"): 0.5, (SHARPNESS, "reliability"): 0.4**2 / (0.4**2 + 0.25**2)}
    return simulated(linked, generator, sessions=2), {"by": "session"}, truths


def weak_lapse(generator):
    """Single subjects say little about a rare lapse."""
    linked, lapse = subjects(generator, 20), expit(generator.normal(-2.5, 0.7, 20))
    given = {RATE: expit(linked[:, 0]), SHARPNESS: np.exp(linked[:, 1]), "lapse": lapse}
    table = pb.simulate(
        "q-learning+lapse", "reversal", given, subjects=20, trials=120, seed=int(generator.integers(1 << 32))
    )
    return (
        table,
        {"model": "q-learning+lapse"},
        {("lapse", "mean"): expit(-2.5), (SHARPNESS, "mean"): np.exp(CENTRE[1])},
    )


def of_group(design, method, generator):
    table, options, truths = design(generator)
    fit = pb.fit(options.pop("model", "q-learning"), table, method=method, chains=2, max_draws=300, **options)
    rows = fit.group.drop_duplicates(["parameter", "term"]).set_index(["parameter", "term"])
    return {
        f"{' '.join(key)} = {truth:.2g}": rows["lower"][key] < truth < rows["upper"][key]
        for key, truth in truths.items()
    }


def subject_centres(method, generator):
    """Six sessions that vary, and one set of parameters for each subject."""
    centres = subjects(generator, 10)
    table = simulated(np.repeat(centres, 6, axis=0) + [0.6, 0.4] * generator.normal(size=(60, 2)), generator, 6)
    found = pb.fit("q-learning", table, method=method, chains=2, max_draws=300).parameters
    truths = {RATE: expit(centres[:, 0]), SHARPNESS: np.exp(centres[:, 1])}
    return {
        name: ((found[f"{name}_lower"] < own) & (own < found[f"{name}_upper"])).mean() for name, own in truths.items()
    }


class Wandering(pb.model("q-learning")):
    columns = ("rate", "sharpness")

    def parameters_at(self, columns):
        return {RATE: 1 / (1 + jnp.exp(-columns["rate"])), SHARPNESS: jnp.exp(columns["sharpness"])}


def course(method, generator):
    """One animal whose parameters wander over 3,000 trials."""
    linked = CENTRE + np.cumsum(generator.normal(size=(3000, 2)) * [0.02, 0.012], axis=0)
    columns = {"rate": linked[:, 0], "sharpness": linked[:, 1]}
    table = pb.simulate(Wandering, "reversal", trials=3000, columns=columns, seed=int(generator.integers(1 << 32)))
    found = pb.course(pb.fit("q-learning", table.drop(columns=list(columns)), intervals=False)).table
    truth = np.where(
        found["parameter"] == RATE, *np.array([expit(linked[:, 0]), np.exp(linked[:, 1])])[:, found["trial"] - 1]
    )
    return ((found["lower"] < truth) & (truth < found["upper"])).groupby(found["parameter"]).mean().to_dict()


GROUPS = (laser, blocks_by_trait, cross_over, unequal_groups, correlation, two_visits, weak_lapse)
DESIGNS = {each.__name__: lambda *given, each=each: of_group(each, *given) for each in GROUPS}
DESIGNS |= {"subject_centres": subject_centres, "course": course}


def run(method, studies, *names):
    for name in names or list(DESIGNS)[:-1]:
        found = pd.DataFrame([DESIGNS[name](method, np.random.default_rng([seed, 18])) for seed in range(int(studies))])
        for quantity, covered in found.mean().items():
            row(f"{name}, {method}, {studies} studies", f"{covered:.1%}", f"  {quantity}")


def main():
    run("em", 200)
    run("bayes", 200)
    run("mle", 100, "subject_centres", "course")


if __name__ == "__main__":
    run(*sys.argv[1:]) if sys.argv[1:] else main()
