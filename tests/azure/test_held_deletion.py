from nodeplan.plan.removal import held_deletion
from tests.azure.pools import pool, unit


def test_a_deletion_that_hangs_names_a_disruption_budget_as_a_possible_cause():
    held = held_deletion(unit(pool()), "MachinePool")
    assert "A PodDisruptionBudget may be what blocks it" in held.fix
