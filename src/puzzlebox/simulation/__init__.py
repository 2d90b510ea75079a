"""`simulate`, and a recorded design as a world."""
