"""Each unit's optimum: the objective, the starts, the optimiser and the intervals."""
