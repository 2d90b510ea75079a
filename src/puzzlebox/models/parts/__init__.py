"""Parts, which change one thing about any learner that suits them."""
