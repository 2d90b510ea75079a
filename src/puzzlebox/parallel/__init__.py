"""Threads, Dask and checkpoints."""
