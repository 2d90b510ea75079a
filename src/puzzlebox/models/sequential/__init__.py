"""Learners that credit a choice with what follows it."""
