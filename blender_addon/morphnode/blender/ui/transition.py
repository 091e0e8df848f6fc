"""A Morph transition between two strips: a Compositor effect strip whose tree holds a Morph node."""

from typing import Any

import bpy

from ...core.errors import MorphError
from ..nodes import create_morph_node
from ..ownership import TRANSITION_KEY
from ..strips import FADE, INPUT_1, INPUT_2, get_strip_frames
from .sound import keyframe_fade

STRIP_NAME = "Morph"
MAX_CHANNEL = 128


def get_selected_strips(scene: Any) -> list[Any]:
    """Return the selected strips other than sounds, in order of their start frames."""
    strips = [strip for strip in _get_edited_strips(scene) if strip.select and strip.type != "SOUND"]
    return sorted(strips, key=lambda strip: (strip.left_handle, strip.channel))


def add_transition(scene: Any, length: int) -> Any:
    """Add a transition over the overlap of the two selected strips, and return its effect strip.

    Adjacent strips are first extended to overlap by `length` frames.
    """
    selected_strips = get_selected_strips(scene)
    if len(selected_strips) != 2:
        raise MorphError("Select two strips that have images.")
    a, b = selected_strips
    if a.right_handle < b.left_handle:
        raise MorphError(f"There is a gap between {a.name} and {b.name}: move them together first.")
    if a.lock or b.lock:
        raise MorphError(f"{(a if a.lock else b).name} is locked.")
    strips = _get_edited_strips(scene)
    sounds_a, sounds_b = (_find_linked_sounds(strip, strips) for strip in selected_strips)
    if a.right_handle == b.left_handle:
        start = b.left_handle - length // 2
        stop = start + length
        if start < a.left_handle or stop > b.right_handle:
            raise MorphError(f"{a.name} and {b.name} are too short for a transition of {length} frames.")
        for strip in (b, *sounds_b):
            _extend_strip(strips, strip, range(start, strip.right_handle))
        for strip in (a, *sounds_a):
            _extend_strip(strips, strip, range(strip.left_handle, stop))
    frames = range(b.left_handle, min(a.right_handle, b.right_handle))
    for is_fade_in, sounds in ((False, sounds_a), (True, sounds_b)):
        for sound in sounds:
            keyframe_fade(sound, frames.start, frames.stop, is_fade_in)
    channel = _find_free_channel(strips, frames, max(a.channel, b.channel) + 1)
    effect = strips.new_effect(STRIP_NAME, "COMPOSITOR", channel, frames.start, input1=a, input2=b)
    effect.node_group = _create_transition_tree(scene, effect.name)
    for strip in scene.sequence_editor.strips_all:
        strip.select = strip == effect
    scene.sequence_editor.active_strip = effect
    return effect


def _get_edited_strips(scene: Any) -> Any:
    """Return the strips of the open meta strip, or else the top-level ones."""
    editor = scene.sequence_editor
    return (editor.meta_stack[-1] if editor.meta_stack else editor).strips if editor else ()


def _find_linked_sounds(strip: Any, strips: Any) -> list[Any]:
    """Return the unlocked, selected or connected sound strips that span the same frames as `strip`."""
    return [
        sound
        for sound in strips
        if sound.type == "SOUND"
        and not sound.lock
        and (sound.select or sound in strip.connections[:])
        and get_strip_frames(sound) == get_strip_frames(strip)
    ]


def _extend_strip(strips: Any, strip: Any, frames: range) -> None:
    """Make `strip` span `frames`, on a free channel. Beyond its media, Blender holds the end frame."""
    other_strips = [other for other in strips if other != strip]
    strip.channel = _find_free_channel(other_strips, frames, strip.channel)
    strip.left_handle = frames.start
    strip.right_handle = frames.stop


def _find_free_channel(strips: Any, frames: range, min_channel: int) -> int:
    occupied_channels = {
        strip.channel
        for strip in strips
        if strip.left_handle < frames.stop and strip.right_handle > frames.start
    }
    for channel in range(min_channel, MAX_CHANNEL + 1):
        if channel not in occupied_channels:
            return channel
    raise MorphError("There is no free channel above the strips.")


def _create_transition_tree(scene: Any, node_name: str) -> Any:
    tree = bpy.data.node_groups.new("Morph Transition", "CompositorNodeTree")
    tree[TRANSITION_KEY] = True
    for socket_name, socket_type in (("A", "Color"), ("B", "Color"), ("Fade", "Float")):
        tree.interface.new_socket(socket_name, in_out="INPUT", socket_type=f"NodeSocket{socket_type}")
    tree.interface.new_socket("Image", in_out="OUTPUT", socket_type="NodeSocketColor")
    group_input = tree.nodes.new("NodeGroupInput")
    group_input.location = (-260, 0)
    node = create_morph_node(tree, scene)
    node.name = node_name
    group_output = tree.nodes.new("NodeGroupOutput")
    group_output.location = (300, 0)
    tree.nodes.active = node
    for index, socket_name in ((INPUT_1, "A"), (INPUT_2, "B"), (FADE, "Time")):
        tree.links.new(group_input.outputs[index], node.inputs[socket_name])
    tree.links.new(node.outputs["Image"], group_output.inputs[0])
    return tree
