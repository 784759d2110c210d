"""A stack as a whole: its config, its state, and its review against the clusters."""
