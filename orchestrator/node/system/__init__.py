"""The system snapshot: what a node is made of and how it is set up. docs/snapshot.md has the keys."""

from orchestrator.node.system.collect import cpu_model, snapshot

__all__ = ["cpu_model", "snapshot"]
