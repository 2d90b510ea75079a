"""Networks of neurons."""
