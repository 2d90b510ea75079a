"""Many small problems side by side, such as the ascents of an optimiser, each updated by one compiled function."""

from collections.abc import Callable

import jax
import numpy as np

from puzzlebox.arrays import Integers
from puzzlebox.engine.backend import Tree, compiled, engine_name, kept

Update = Callable[[Tree, Tree], Tree]

_ITEMS_PER_CALL = 16


def updater(update: Update, state: Tree, given: Tree) -> Callable[[Integers], None]:
    """A function that carries out `state = update(state, given)`, in place, for the items that it is called with.

    `update` is about one item, and the arrays have the items first. It must be a function of ours at the top of a
    module, since its code is kept under its name. Nothing is compiled again for another number of items.
    """
    leaves, structure = jax.tree.flatten((state, given))
    name = (update.__module__, update.__name__, tuple((leaf.shape[1:], leaf.dtype.char) for leaf in leaves))
    if engine_name() == "fast":
        from puzzlebox.engine.native import running

        if natively := running.updater(update, name, state, given):
            return natively

    def update_items(items: Integers) -> None:
        for first in range(0, len(items), _ITEMS_PER_CALL):
            some = np.resize(items[first : first + _ITEMS_PER_CALL], _ITEMS_PER_CALL)
            found = _for_all(update, name)(*jax.tree.unflatten(structure, [leaf[some] for leaf in leaves]))
            for leaf, new in zip(leaves, jax.tree.leaves(found), strict=False):
                leaf[some] = new

    return update_items


@kept
def _for_all(update: Update, name: tuple[object, ...]) -> Update:
    return compiled(jax.vmap(update), name)
