"""What an upgraded tree records about its stored solution, until the next solve replaces that."""

from typing import Any

from ..ownership import VERSION_KEY

# The data version with which the solution was stored.
SOLUTION_VERSION_KEY = "morphnode_solution_version"
# Maps the fingerprint of the inputs before the upgrade to that after it.
FINGERPRINTS_KEY = "morphnode_upgraded_fingerprints"


def may_follow_footage(tree: Any) -> bool:
    """Return False for a solution from before version 3, which stays valid although it follows nothing."""
    return tree.get(SOLUTION_VERSION_KEY, tree[VERSION_KEY]) >= 3


def translate_inputs_fingerprint(tree: Any, fingerprint: str) -> str:
    """Return what a fingerprint of the node's inputs became when upstream Morph nodes were upgraded."""
    return tree.get(FINGERPRINTS_KEY, {}).get(fingerprint, fingerprint)


def clear_upgrade_record(tree: Any) -> None:
    """Call this when the tree's solution is replaced."""
    tree.pop(SOLUTION_VERSION_KEY, None)
    tree.pop(FINGERPRINTS_KEY, None)
