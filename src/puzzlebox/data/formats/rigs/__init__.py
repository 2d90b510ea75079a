"""A thin adapter for each rig, from its log to timed events; E-Prime, which logs trials, gives those."""
