"""Learners for trials of one choice."""
