"""The fast path, for CPUs. Everything that leans on JAX's or XLA's insides is here, and nothing else is."""

from puzzlebox.engine.xla.client import device
from puzzlebox.engine.xla.executables import executable
from puzzlebox.engine.xla.hashing import calls_helpers, fingerprint
from puzzlebox.engine.xla.lanes import in_lanes

__all__ = ["calls_helpers", "device", "executable", "fingerprint", "in_lanes"]
