"""Sizes by machine type. The expected figures are the clouds' published ones."""

import pytest

from nodeplan.kinds.deployments.provider_spec import read_size
from nodeplan.kinds.machine_types import size_of_type


def figures(size):
    return size and (size["vcpus"], size.get("memory_gib"), size.get("gpus"))


@pytest.mark.parametrize(
    ("cloud", "name", "expected"),
    [
        ("azure", "Standard_D4s_v5", (4, 16, 0)),
        ("azure", "standard_d4ls_v5", (4, 8, 0)),
        ("azure", "Standard_D4_v2", (8, 28, 0)),
        ("azure", "Standard_DS3_v2_Promo", (4, 14, 0)),
        ("azure", "Standard_GS5", (32, 448, 0)),
        ("azure", "Standard_DS13-4_v2", (4, 56, 0)),
        ("azure", "Standard_E32-8s_v5", (8, 256, 0)),
        ("azure", "Standard_HB176-24rs_v4", (24, 768, 0)),
        ("azure", "Standard_NC24ads_A100_v4", (24, 220, 1)),
        ("azure", "Standard_ND96isr_H100_v5", (96, 1900, 8)),
        ("azure", "Standard_F16-4ams_v7", (4, 128, 0)),
        ("azure", "Standard_D8s_v99", (8, None, 0)),
        ("azure", "Standard_NC8s_v99", (8, None, None)),
        ("azure", "Standard_D99_v2", None),
        ("azure", "m5.large", None),
        ("aws", "m5.large", (2, 8, 0)),
        ("aws", "p5.48xlarge", (192, 2048, 8)),
        ("aws", "g6f.large", (2, 8, None)),
        ("gcp", "n1-standard-1", (1, 3.75, 0)),
        ("gcp", "zones/us-east1-b/machineTypes/g2-standard-24", (24, 96, 2)),
        ("gcp", "ct5lp-hightpu-4t", (112, 192, 0)),
        ("gcp", "n2-custom-6-20480-ext", (6, 20, 0)),
        ("gcp", "g2-custom-4-20480", (4, 20, None)),
        ("gcp", "", None),
    ],
)
def test_a_type_gives_its_size(cloud, name, expected):
    assert figures(size_of_type(cloud, name)) == expected


@pytest.mark.parametrize(
    ("spec", "provider", "expected"),
    [
        ({"machineType": "m5.large"}, "AWS", (2, 8, 0)),
        ({"properties": {"hardwareProfile": {"vmSize": "Standard_D4s_v5"}}}, "Azure", (4, 16, 0)),
        ({"machineType": "n1-standard-8", "gpu": {"count": 2}}, "GCP", (8, 30, 2)),
        ({"kind": "AWSMachineProviderSpec", "instanceType": "g5.xlarge"}, None, (4, 16, 1)),
        (
            {"cloudProvider": "gce", "cloudProviderSpec": {"machineType": "e2-standard-4"}},
            None,
            (4, 16, 0),
        ),
        ({"machineType": "m1.large"}, "OpenStack", None),
        ({"machineType": "m5.large"}, None, None),
    ],
)
def test_a_provider_spec_names_a_type_of_its_own_cloud(spec, provider, expected):
    assert figures(read_size(spec, provider)) == expected
