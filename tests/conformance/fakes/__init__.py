"""What stands in for the cloud around the real controllers.

It keeps its machines in the sandbox's ledger and obeys the same knobs, so that one scenario can
run on either.
"""
