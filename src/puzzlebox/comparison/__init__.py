"""Which model predicts best: cross-validation, random-effects selection and the search over parts."""
