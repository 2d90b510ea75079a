"""From a recording to sums over blocks of time, and from those to slopes, held-out fit and tests."""
