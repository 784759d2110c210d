"""A review that reads the cluster keeps the secrets that a stack has marked there."""

import pytest

from nodeplan.model import marks
from nodeplan.model.manifest import Manifest
from tests.capi.workers import machine_set
from tests.review.fleet import boot, deployment, marked, pool, reviewed, template, text_of

VERSION, TYPE = "v1.32.77", "m5.4xlarge"


def mark(body, path):
    return marked(body, {marks.SECRET_FIELDS: f'["{path}"]'})


def review(live, **new):
    plan = reviewed(
        [template(), boot(), deployment()], [template(), boot(), deployment(**new)], live
    )
    return plan, f"{plan!r} {text_of(plan)}"


def test_a_marked_field_is_masked():
    secret = mark(deployment(version=VERSION), "spec.template.spec.version")
    plan, said = review([template(), boot(), secret], replicas=7)
    assert VERSION[1:] not in said and pool(plan).impact == "roll"


def test_a_marked_type_hides_the_size():
    secret = mark(template(size=TYPE), "spec.template.spec.instanceType")
    plan, said = review([secret, boot(), deployment()], replicas=7)
    assert TYPE not in said and pool(plan).before.vcpus is None


def test_a_fact_that_only_the_machines_have_is_masked():
    old = machine_set(Manifest(deployment(machine="web-0")), 6)
    old = old.set("metadata.namespace", "fleet").body
    noted = marked(deployment(), {marks.SECRET_FACTS: '["machine_type"]'})
    plan, said = review([template(), template("web-0", TYPE), boot(), noted, old], replicas=7)
    assert TYPE not in said and pool(plan).before.vcpus is None


@pytest.mark.parametrize("note", [marks.SECRET_FIELDS, marks.SECRET_FACTS])
def test_a_mark_is_no_change(note):
    plan, _ = review([template(), boot(), marked(deployment(), {note: '["version"]'})])
    assert plan.changes == ()
