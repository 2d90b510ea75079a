"""The fast path. Everything that leans on JAX's or XLA's insides is here, and nothing else is."""
