"""Replay and rollout: the two ways in which a model is run."""
