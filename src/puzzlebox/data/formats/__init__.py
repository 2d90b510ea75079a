"""A thin adapter for each file format or rig, from its bytes to a plain table."""
