"""Names for the kinds of array that pass between packages."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Integers = NDArray[np.int64]
Numbers = NDArray[np.number | np.bool_]
Flags = NDArray[np.bool_]
Column = NDArray[Any]  # of any type, with rows first
Columns = dict[str, Column]
Tensor: TypeAlias = Any  # for `engine.in_place`: NumPy's array of all items outside it, and JAX's of one within
