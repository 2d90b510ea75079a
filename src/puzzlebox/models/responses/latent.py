"""A model's own latent variables, by the names that a setting gives."""

import jax.numpy as jnp
from jax import Array

from puzzlebox.core import Model
from puzzlebox.errors import unknown_name


def noted(model: Model, name: str, options: Array) -> Array:
    """What the model has noted so far in this step. One number for each option is summed over a mask of `options`."""
    notes = model.notes
    each = {f"{key}_{option}": (key, place) for key in notes for place, option in enumerate(model.layout.options)}
    if name in notes and jnp.shape(notes[name]) in ((), (model.n_options,)):
        return jnp.where(options > 0, notes[name], 0.0).sum() if jnp.ndim(notes[name]) else notes[name]
    if name in each and jnp.shape(notes[each[name][0]]) == (model.n_options,):
        return notes[each[name][0]][each[name][1]]
    raise unknown_name(f"latent variable that {model.name} has at that point:", name, notes)
