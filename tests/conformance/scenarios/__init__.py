"""The table: a module for each family.

Each has `SCENARIOS`, lists of steps by name, and `REAL`, the control planes of `test_scenarios.py`
that have the family's real controllers.
"""
