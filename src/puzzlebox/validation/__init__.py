"""Whether a fit can be trusted: posterior predictive checks, time rescaling, drift, recovery and power."""
