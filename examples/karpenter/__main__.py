"""Two pools on one class. Change a tag to see that edit reach every node of both."""

from nodeplan.karpenter import EC2NodeClass, NodePool

DISCOVERY = {"karpenter.sh/discovery": "prod"}

standard = EC2NodeClass(
    "standard",
    role="prod-nodes",
    ami_selector_terms=[{"alias": "al2023@v20250807"}],
    subnet_selector_terms=[{"tags": DISCOVERY}],
    security_group_selector_terms=[{"tags": DISCOVERY}],
    tags={"team": "platform"},
)

NodePool(
    "general",
    node_class=standard,
    requirements=[{"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["spot"]}],
    limits={"cpu": 200},
)

NodePool(
    "ingress",
    node_class=standard,
    size=4,
    requirements=[
        {"key": "node.kubernetes.io/instance-type", "operator": "In", "values": ["c6i.xlarge"]}
    ],
    taints=[{"key": "ingress", "effect": "NoSchedule"}],
    budgets=[{"nodes": "1"}],
)
