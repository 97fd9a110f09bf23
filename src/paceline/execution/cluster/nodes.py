"""Which of a cluster's nodes measure."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from paceline.execution.cluster.address import is_listening
from paceline.model.errors import ClusterError, UsageError, suggestion

LABEL = "testbed"
_NODE_ID = "ray.io/node-id"


class Node(Struct, frozen=True):
    id: str
    host: str
    label: str | None
    cpus: float
    gpus: float


class Cluster(Struct, frozen=True):
    """The nodes of one testbed."""

    testbed: str | None  # their label, or the name that the user gave this machine
    is_own: bool  # started here, for this command
    first_nodes: tuple[Node, ...]
    head: str  # its address

    @property
    def _label(self) -> str | None:
        return self.first_nodes[0].label

    def nodes(self) -> list[Node]:
        """Those alive now. With a label, also those that have joined since."""
        if not is_listening(self.head):
            raise ClusterError(f"the head of the Ray cluster at {self.head} no longer answers")
        if self._label:
            return [node for node in living_nodes() if node.label == self._label]
        return [node for node in living_nodes() if node in self.first_nodes]

    def reservation(self) -> dict[str, Any]:
        """The options of a task that has one of the nodes to itself."""
        ids = ",".join(node.id for node in self.first_nodes)
        return {
            "num_cpus": min(node.cpus for node in self.first_nodes),
            "num_gpus": min(node.gpus for node in self.first_nodes),
            "label_selector": {LABEL: self._label} if self._label else {_NODE_ID: f"in({ids})"},
        }


def choose_nodes(nodes: Sequence[Node], testbed: str | None) -> list[Node]:
    labels = sorted({node.label for node in nodes if node.label})
    if not nodes:
        raise ClusterError("no node of the Ray cluster has a CPU; start one with --num-cpus")
    if testbed and testbed not in labels:
        how = f"start its nodes with `ray start --labels {LABEL}={testbed}`"
        others = f"the labels are {', '.join(labels)}" if labels else how
        raise UsageError(
            f"no node of the Ray cluster has the label {LABEL}={testbed}; "
            + suggestion(testbed, labels, others)
        )
    if not testbed and len(labels) > 1:
        raise UsageError(
            f"the Ray cluster has the testbeds {', '.join(labels)}; choose one with --testbed"
        )
    wanted = testbed or next(iter(labels), None)
    return [node for node in nodes if node.label == wanted]


def living_nodes() -> list[Node]:
    import ray

    return [
        Node(
            node["NodeID"],
            node["NodeManagerHostname"],
            node["Labels"].get(LABEL),
            node["Resources"]["CPU"],
            node["Resources"].get("GPU", 0),
        )
        for node in ray.nodes()  # type: ignore[no-untyped-call]
        if node["Alive"] and node["Resources"].get("CPU")
    ]
