"""From a plain table to checked trials: roles, labels, order, and the questions that only the user can answer."""
