"""Parameters that depend on columns: formulas, the predictors that they make, and models that follow those."""
