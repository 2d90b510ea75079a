"""`mechanisms`: which are there, once the usual confounds are allowed for."""
