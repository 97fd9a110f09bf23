"""Chooses the nodes of a Ray cluster that measure."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from paceline.execution.cluster.address import is_listening
from paceline.model.errors import ClusterError, UsageError, suggest_nearest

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
    is_private: bool  # started here, for this command
    initial_nodes: tuple[Node, ...]
    head: str  # its address

    @property
    def _label(self) -> str | None:
        return self.initial_nodes[0].label

    def live_nodes(self) -> list[Node]:
        """Return the nodes that are alive now. With a label, that includes new ones."""
        if not is_listening(self.head):
            raise ClusterError(f"the head of the Ray cluster at {self.head} no longer answers")
        if self._label:
            return [node for node in list_live_nodes() if node.label == self._label]
        return [node for node in list_live_nodes() if node in self.initial_nodes]

    def task_options(self) -> dict[str, Any]:
        """Return Ray's options for a task that has one of these nodes to itself."""
        ids = ",".join(node.id for node in self.initial_nodes)
        return {
            "num_cpus": min(node.cpus for node in self.initial_nodes),
            "num_gpus": min(node.gpus for node in self.initial_nodes),
            "label_selector": {LABEL: self._label} if self._label else {_NODE_ID: f"in({ids})"},
        }


def choose_nodes(nodes: Sequence[Node], testbed: str | None) -> list[Node]:
    """Return the nodes labelled `testbed`. With none named, take the only label, or else all."""
    labels = sorted({node.label for node in nodes if node.label})
    if not nodes:
        raise ClusterError("no node of the Ray cluster has a CPU; start one with --num-cpus")
    if testbed and testbed not in labels:
        advice = f"start its nodes with `ray start --labels {LABEL}={testbed}`"
        fallback = f"the labels are {', '.join(labels)}" if labels else advice
        raise UsageError(
            f"no node of the Ray cluster has the label {LABEL}={testbed}; "
            + suggest_nearest(testbed, labels, fallback)
        )
    if not testbed and len(labels) > 1:
        raise UsageError(
            f"the Ray cluster has the testbeds {', '.join(labels)}; choose one with --testbed"
        )
    wanted = testbed or next(iter(labels), None)
    return [node for node in nodes if node.label == wanted]


def list_live_nodes() -> list[Node]:
    """Ask Ray for its live nodes that have a CPU."""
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
