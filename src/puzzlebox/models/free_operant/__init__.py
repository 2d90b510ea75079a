"""Learners in continuous time."""
