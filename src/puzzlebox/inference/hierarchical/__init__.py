"""Group models: formulas, empirical Bayes by Laplace approximations, and sampling."""
