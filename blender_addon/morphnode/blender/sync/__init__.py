"""The state that is derived from a Morph node's surroundings, and that a render without the add-on needs.

Synchronizing creates no datablock that outlives the call, and writes only what has changed.
"""

from ..chain import update_chains
from ..nodes import MorphNode
from .device import ensure_supported_device
from .mirroring import update_chain_mirroring
from .placements import update_chain_placements
from .preview import update_preview_divisors
from .region_flags import update_region_flags


def synchronize_morphs(morphs: list[MorphNode], *, read_files: bool) -> None:
    """Update the chains, the render region flags and the compositor device of `morphs`, and the previews.

    Without `read_files`, only the images that Blender has already loaded count toward the device's limit.
    """
    for tree in {morph.node.id_data for morph in morphs}:
        update_chains(tree)
        update_chain_mirroring(tree)
        update_chain_placements(tree)
    for morph in morphs:
        update_region_flags(morph)
        ensure_supported_device(morph, read_files=read_files)
    update_preview_divisors()
