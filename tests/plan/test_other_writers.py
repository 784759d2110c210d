"""Counts that autoscalers own, and objects that GitOps tools deploy."""

import pytest

from nodeplan.files import declarable
from nodeplan.kinds.autoscalers import BOUNDS, MANAGED_BY
from nodeplan.model.objects import Objects
from nodeplan.model.values import replace
from nodeplan_cli.importing import generate
from tests.azure.pools import AUTO, codes, draft, edited, plan, pool, sent, unit, written
from tests.gardener.fleets import both

CURRENT, LEGACY = (dict(zip(pair, ("2", "12"), strict=True)) for pair in BOUNDS)
claims = pytest.mark.parametrize("claim", [CURRENT, LEGACY, {MANAGED_BY: "night"}])
SCALED = {
    "spec.replicas": 9,
    "status": {"replicas": 9, "updatedReplicas": 9, "availableReplicas": 9},
}


def annotations(given):
    return {("metadata", "annotations", name): value for name, value in given.items()}


def from_file(family, edits):
    declaration = family.deployment(size=3)
    manifest = declarable(edited(unit(declaration).primary, edits))[0]
    return replace(declaration, args={}, manifests=(manifest,))


def outcome(before, after, by_hand):
    """The impact, the count at the end and the count that is sent."""
    surroundings = {"by_hand": {"MachineDeployment": SCALED | by_hand}}
    (result,) = plan([before], [after], **surroundings).pools
    (manifest,) = sent(draft([before], [after], **surroundings)[0]).values()
    return result.impact, result.after.nodes, manifest.get("spec.replicas")


KEPT, SHRUNK = ("none", 9, 9), ("shrink", 3, 3)
EDIT = {"spec.minReadySeconds": 5}


@both
@claims
def test_a_claim_keeps_the_count_whoever_made_it_until_it_is_withdrawn(family, claim):
    marked = annotations(claim)
    plain, claimed = from_file(family, {}), from_file(family, marked)
    assert outcome(claimed, from_file(family, marked | EDIT), {}) == KEPT
    assert outcome(plain, from_file(family, EDIT), marked) == KEPT
    assert outcome(claimed, plain, {}) == SHRUNK
    assert outcome(plain, plain, {}) == SHRUNK


@both
def test_a_manifest_without_replicas_leaves_the_count(family):
    omitted = {"spec.replicas": None}
    assert outcome(from_file(family, {}), from_file(family, omitted | EDIT), {}) == KEPT


@both
@claims
def test_a_move_by_the_autoscaler_writes_nothing(family, claim):
    plain = from_file(family, {})
    by_hand = {"MachineDeployment": SCALED | annotations(claim)}
    result, _ = draft([plain], [plain], by_hand=by_hand)
    assert result.changes == [] and "count-taken" in codes(result.diagnostics)
    assert all(write.frozen for write_set in result.write_sets for write in write_set.writes)


@both
def test_two_ranges_that_differ_get_a_warning(family):
    differing = family.deployment(size={"min": 2, "max": 20}, annotations=LEGACY)
    assert "deployment-two-ranges" in codes(plan([], [differing]).diagnostics)


@both
@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        (annotations(CURRENT), "min=2, max=12"),
        (annotations(LEGACY) | {"spec.replicas": None}, "min=2, max=12"),
        (annotations({MANAGED_BY: "night"}), "min=3, max=3"),
        ({"spec.replicas": None}, "min={0}, max={0}"),
    ],
)
def test_import_writes_autoscale(family, edits, expected):
    declaration = family.deployment(size=3)
    code = generate(Objects([edited(unit(declaration).primary, edits)])).code
    unstated = declaration.kind.layouts["v1alpha1"].default_replicas
    assert f"size=Autoscale({expected.format(unstated)})" in code
    assert "extra" not in code and "nodeplan/autoscale" not in code


@claims
@pytest.mark.parametrize("declared", [True, False])
def test_an_aks_pool_leaves_the_count_too(claim, declared):
    marked = annotations(claim)
    batch = written(machine_pool=marked if declared else None)
    by_hand = {
        "MachinePool": {"spec.replicas": 9} | marked,
        "AzureASOManagedMachinePool": {"status.replicas": 9},
    }
    result = plan([batch], [batch], by_hand=by_hand)
    assert (result.pools[0].after.nodes, list(result.changes)) == (9, [])


def test_aks_autoscaling_is_refused_beside_a_scaler_that_stays():
    marked = annotations({MANAGED_BY: "night"})
    refused = plan([pool()], [pool(size=AUTO)], by_hand={"MachinePool": marked})
    assert "aks-two-scalers" in codes(refused.diagnostics)
    assert codes(plan([written(machine_pool=marked)], [pool(size=AUTO)]).diagnostics) == []


FLUX = {("metadata", "labels", "kustomize.toolkit.fluxcd.io/name"): "fleet"}
INSTANCE = {("metadata", "labels", "app.kubernetes.io/instance"): "shop"}


def managed_by(name):
    return {"metadata.managedFields": [{"manager": name}]}


@pytest.mark.parametrize(
    ("edits", "source"),
    [
        (FLUX, "Kustomization fleet"),
        (annotations({"argocd.argoproj.io/tracking-id": "shop:a/B:c/d"}), "Application shop."),
        (INSTANCE | managed_by("argocd-controller"), "Application shop."),
        (INSTANCE, None),
        (managed_by("kustomize-controller"), None),
        (FLUX | annotations({"kustomize.toolkit.fluxcd.io/reconcile": "disabled"}), None),
    ],
)
def test_a_gitops_tool_is_named_while_it_tracks_the_object(edits, source):
    found = plan([pool()], [pool()], by_hand={"MachinePool": edits}).diagnostics
    assert codes(found) == (["also-deployed"] if source else [])
    assert all(source in each.detail and "MachinePool" in each.object for each in found)


@both
def test_a_scale_down_that_is_under_way_is_not_the_plans(family):
    plain = from_file(family, {})
    by_hand = SCALED | annotations({MANAGED_BY: "night"}) | {"spec.replicas": 0}
    (result,) = plan([plain], [plain], by_hand={"MachineDeployment": by_hand}).pools
    assert (result.impact, result.needs_consent) == ("none", False)


def test_a_rotation_takes_the_old_pool_from_the_cluster_autoscaler_to_drain_it():
    args = {"rotate": True, "machine_pool": {"annotations": CURRENT}}
    by_hand = {"AzureASOManagedMachinePool": {"status.replicas": 9}}
    result, _ = draft([pool(**args)], [pool(max_pods=50, **args)], by_hand=by_hand)
    new, old = (m for m in sent(result).values() if m.key.kind == "MachinePool")
    assert (new.get("spec.replicas"), old.get("spec.replicas")) == (9, 0)
    assert not CURRENT.keys() & old.get("metadata.annotations").keys()
