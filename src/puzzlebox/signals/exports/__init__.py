"""`export`: regressors for the programs that analyse fMRI."""
