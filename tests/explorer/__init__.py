"""Plays seeded scripts against nodeplan, and holds the simulated cloud's ledger to the plans.

`drawing` makes a script of the steps in `script`, from what `catalogue` derives from the registry.
`playing` carries it out from outside the product, with `faults` and `others` in the way. `oracle`
judges each run, and `shrinking` cuts a script that fails down to one worth keeping as a test.
"""
