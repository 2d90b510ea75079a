"""Training of a model with many parameters, on all subjects together, for scoring on data that it has not seen."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from puzzlebox.arrays import Flags, Floats, Integers
from puzzlebox.comparison.cross_validation import Folds
from puzzlebox.core.agent import Memory, Row
from puzzlebox.core.parameter import from_link_with_slope
from puzzlebox.engine.backend import Tree, compiled
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.units import Units
from puzzlebox.parallel.threads import across_cores
from puzzlebox.progress import advance

Point = tuple[Array, dict[str, Array]]  # the shared values on the link scale, and each unit's offsets in personal ones

_UPDATES = 3000
_PATIENCE = 300  # updates without a better prediction of the rows set aside, or five passes if that is more
_SET_ASIDE = 0.1
_STEPS = 50  # rows that a gradient reaches back; the memory itself carries on
_MOST_LANES = 32
_LEARNING_RATE = 0.01
_WEIGHT_DECAY = 0.02


def network_held_out(likelihood: Likelihood, folds: Folds, seed: int) -> Floats:
    """Each piece's log-likelihood, from a network that was trained on nothing outside the piece's training sets.

    Network k learns from every unit's k-th training set, or from the last of a unit that has fewer.
    """
    first = np.searchsorted(folds.trained_unit, np.unique(folds.trained_unit))
    counts = np.diff(first, append=len(folds.trained_unit))
    trainer, networks = _Trainer(likelihood), range(counts.max())

    def train(network: int) -> Floats:
        spans = folds.training.take(first + np.minimum(network, counts - 1))
        return trainer.train(spans, np.random.default_rng([seed, network]))

    activity, trained = f"Training {likelihood.model.name}", []
    advance(activity, 0, len(networks))
    for values in across_cores(train, networks):
        trained.append(values)
        advance(activity, len(trained), len(networks))
    network = np.arange(counts.sum()) - np.repeat(first, counts)
    return folds.score(likelihood, np.array(trained)[network, folds.trained_unit])


class _Trainer:
    """Adam on the model's own replay of a row, with one set of parameters for a batch of sequences.

    Only the unbounded vectors that the model lists as `personal` differ between units.
    """

    def __init__(self, likelihood: Likelihood) -> None:
        self.model, self.record, self.space = likelihood.model, likelihood.record, likelihood.space
        self.owner = np.repeat(np.arange(len(likelihood.units)), likelihood.units.lengths)
        declared = np.array([entry.declared_as for entry in self.space.free])
        self.personal = {name: declared == name for name in getattr(self.model, "personal", ()) if name in declared}
        self.lanes = int(np.clip(len(self.record.outcome) // (8 * _STEPS), 1, _MOST_LANES))
        rate = optax.cosine_decay_schedule(_LEARNING_RATE, _UPDATES, alpha=0.02)
        self.optimiser = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(rate, weight_decay=_WEIGHT_DECAY))
        self.begin = compiled(lambda point: (point, self.optimiser.init(point), self._fresh(self._values(point[0]))))
        self.update = compiled(self._update)

    def train(self, spans: Units, generator: np.random.Generator) -> Floats:
        """Units x free entries, as they best predicted a random tenth of the choices that the gradient leaves out."""
        centre, spread = np.array([[entry.centre, entry.spread] for entry in self.space.free]).T
        own = {name: np.zeros((self.owner[-1] + 1, entries.sum())) for name, entries in self.personal.items()}
        best = (centre + spread * generator.standard_normal(len(centre)), own)
        state, aside = self.begin(best), generator.random(len(self.record.outcome)) < _SET_ASIDE
        counted, resets = spans.counted(len(aside)), self.record.memory_starts
        lived = np.flatnonzero(np.add.reduceat(counted, resets[:-1]))  # rows that are held out are only lived through
        updates, highest, improved = 0, -np.inf, 0
        while updates < _UPDATES and (rows := _shuffled_rows(resets[lived], resets[lived + 1], generator)).size:
            score, batches = 0.0, self._batches(rows, counted, aside)
            for batch in batches:
                state, predicted = self.update(state, *batch)
                score, updates = score + float(predicted), updates + 1
            if score > highest:
                best, highest, improved = state[0], score, updates
            elif updates - improved > max(_PATIENCE, 5 * len(batches)):
                break
        values = np.tile(self.space.from_link(np.asarray(best[0])), (self.owner[-1] + 1, 1))
        for name, entries in self.personal.items():
            values[:, entries] += np.asarray(best[1][name])
        return values

    def _batches(self, rows: Integers, counted: Flags, aside: Flags) -> list[Tree]:
        """One pass: the rows laid end to end, shared out among the lanes, and cut into steps x lanes."""
        room = -(-len(rows) // (self.lanes * _STEPS)) * self.lanes * _STEPS
        real = np.arange(room) < len(rows)
        real &= counted[rows := np.resize(rows, room)]
        opens = np.isin(rows, self.record.memory_starts) | (np.arange(room) % (room // self.lanes) == 0)
        arrays = (rows, self.owner[rows], opens, real & ~aside[rows], real & aside[rows])
        cut = (array.reshape(self.lanes, -1, _STEPS).transpose(1, 2, 0) for array in arrays)
        return [
            ({name: column[index] for name, column in self.record.columns.items()}, *flags)
            for index, *flags in zip(*cut, strict=True)
        ]

    def _values(self, linked: Array) -> Array:
        values, _ = from_link_with_slope(linked, self.space.ranges[0], self.space.ranges[1], jnp)
        return jnp.array(self.space.defaults).at[np.array(self.space.free_positions)].set(values)

    def _fresh(self, values: Array) -> Memory:
        memory = self.model.running(self.record.layout, values).memory
        return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (self.lanes, *leaf.shape)), memory)

    def _update(
        self, state: Tree, rows: Row, owners: Array, opens: Array, trains: Array, tests: Array
    ) -> tuple[Tree, Array]:
        point, moments, memory = state

        def loss(point: Point) -> tuple[Array, tuple[Memory, Array]]:
            values = self._values(point[0])

            def step(memory: Memory, given: tuple[Row, dict[str, Array], Array]) -> tuple[Memory, Array]:
                row, offsets, opening = given
                agent = self.model.running(self.record.layout, values, memory)
                agent.undo_unless(~opening, self.model.running(self.record.layout, values).memory)
                vars(agent).update({name: getattr(agent, name) + offset for name, offset in offsets.items()})
                log_likelihood = agent.replay(row)
                return agent.memory, log_likelihood

            offsets = {name: table[owners] for name, table in point[1].items()}
            after, each = lax.scan(jax.vmap(step), memory, (rows, offsets, opens))
            return -(each * trains).mean(), (after, (each * tests).sum())

        gradient, (memory, predicted) = jax.grad(loss, has_aux=True)(point)
        change, moments = self.optimiser.update(gradient, moments, point)
        return (optax.apply_updates(point, change), moments, memory), predicted


def _shuffled_rows(starts: Integers, stops: Integers, generator: np.random.Generator) -> Integers:
    order = generator.permutation(len(starts))
    lengths = (stops - starts)[order]
    return np.repeat(starts[order] - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())
