"""Pure: which pods a change evicts, and whether they have somewhere to go."""
