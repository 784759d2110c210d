"""The protocol for a kind, the registry of kinds, and what families share."""
