"""What a Morph node stores besides its sockets. It lives on the node's own tree."""

from typing import Any

import bpy
from bpy.props import (
    BoolProperty,
    EnumProperty,
    FloatProperty,
    IntProperty,
    IntVectorProperty,
    PointerProperty,
    StringProperty,
)

# The settings that `guides.layer_edits` reads, with their defaults.
LAYER_EDIT_DEFAULTS = {"chosen_strategy": "AUTO", "grow_a": 0, "grow_b": 0, "feather_a": 0, "feather_b": 0}


def list_layer_edit_settings(settings: Any) -> list[tuple[str, object]]:
    """Return the name and value of each of `LAYER_EDIT_DEFAULTS` that is not at its default."""
    values = {name: getattr(settings, name) for name in LAYER_EDIT_DEFAULTS}
    return [(name, value) for name, value in values.items() if value != LAYER_EDIT_DEFAULTS[name]]


def _on_canvas_change(settings: Any, _context: Any) -> None:
    from ..graph.morph import apply_canvas_settings

    apply_canvas_settings(settings.id_data)


def _on_extrapolate_change(settings: Any, _context: Any) -> None:
    from ..graph.morph import apply_extrapolate_setting

    apply_extrapolate_setting(settings.id_data)


def _define_grow(side: str) -> Any:
    return FloatProperty(
        name=f"Grow {side}",
        description="Move the subject's edge out, or below 0 in, by this much of the image's longer side",
        min=-100,
        max=100,
        soft_min=-3,
        soft_max=3,
        step=10,
        precision=1,
        subtype="PERCENTAGE",
        options=set(),
    )


def _define_feather(side: str) -> Any:
    return FloatProperty(
        name=f"Feather {side}",
        description="Fade the subject's edge outward, over this much of the image's longer side",
        min=0,
        max=100,
        soft_max=10,
        step=10,
        precision=1,
        subtype="PERCENTAGE",
        options=set(),
    )


class MorphSettings(bpy.types.PropertyGroup):
    model: StringProperty(
        name="Model",
        description="A .morph file. Leave it empty for the bundled model",
        subtype="FILE_PATH",
        options={"PATH_SUPPORTS_BLEND_RELATIVE"},
    )
    size: EnumProperty(
        name="Size",
        items=[("RENDER", "Render", "The render's size", 0), ("A", "A", "The size of image A", 1)],
        options=set(),
        update=_on_canvas_change,
    )
    fit: EnumProperty(
        name="Fit",
        items=[
            ("FILL", "Fill", "Scale each image evenly to fill the frame", 0),
            ("FIT", "Fit", "Scale each image evenly to fit inside the frame", 1),
            ("STRETCH", "Stretch", "Stretch each image to the frame's shape", 2),
            ("NONE", "None", "Leave each image at the size it arrives in", 3),
        ],
        options=set(),
        update=_on_canvas_change,
    )
    scaling: EnumProperty(
        name="Scaling",
        items=[
            ("SMOOTH", "Smooth", "Blend between the pixels of an image that is enlarged", 0),
            ("NEAREST", "Nearest", "Keep them square, for pixel art", 1),
        ],
        options=set(),
    )
    layers: EnumProperty(
        name="Layers",
        items=[
            ("AUTO", "Auto", "Morph the subject apart from its background, where both images have one", 0),
            ("ONE", "One", "One warp for the whole image", 1),
            ("TWO", "Two", "Morph the subject apart from its background, even when unsure of it", 2),
        ],
        options=set(),
    )
    chosen_strategy: EnumProperty(
        name="Strategy",
        items=[
            ("AUTO", "Auto", "The strategy whose midpoint scores best", 0),
            ("SUBJECTS", "Subjects", "Each subject morphs apart from the background", 1),
            ("SINGLE_WARP", "Single Warp", "One warp for the whole image", 2),
            ("RIGID_WARP", "Rigid Warp", "One shift and scale for the whole image", 3),
            ("DENSE_FLOW", "Dense Flow", "Optical flow, for two images of one scene", 4),
            ("CUTOUT", "Cutout", "One warp, for two cutouts", 5),
            ("CUTOUT_COMPONENTS", "Cutout Components", "One warp for each part of two cutouts", 6),
            ("FLAT_GRAPHICS", "Flat Graphics", "Interpolated outlines, for titles and logos", 7),
        ],
        options=set(),
    )
    grow_a: _define_grow("A")
    grow_b: _define_grow("B")
    feather_a: _define_feather("A")
    feather_b: _define_feather("B")
    exact_masks: BoolProperty(
        name="Exact Masks",
        description="Cut the subjects along their masks, rather than along the edges found near them",
        options=set(),
    )
    mix: EnumProperty(
        name="Mix",
        items=[
            ("PERCEPTUAL", "Perceptual", "Dark and light parts change at the same rate", 0),
            ("LINEAR", "Linear", "Add light, as a double exposure does", 1),
        ],
        options=set(),
    )
    stiffness: FloatProperty(
        name="Stiffness",
        description="From a free warp at 0 to a nearly rigid one at 1",
        default=0.5,
        min=0,
        max=1,
        subtype="FACTOR",
        options=set(),
    )
    even_pace: BoolProperty(
        name="Even Pace", description="Make equal steps of Time look like equal change", options=set()
    )
    extrapolate: BoolProperty(
        name="Extrapolate",
        description="Continue the shape for a Time from -1 to 2, with the appearance of the nearer image",
        options=set(),
        update=_on_extrapolate_change,
    )
    guides: PointerProperty(
        name="Guides", description="A mask whose layers A and B hold pairs, in order", type=bpy.types.Mask
    )
    follow: BoolProperty(
        name="Follow Footage",
        description="Where the images move, solve every frame of the transition. Off, one frame serves all",
        default=True,
        options=set(),
    )
    allow_moving_inputs: BoolProperty(
        name="Allow Moving Inputs",
        description="Use one frame's warps of a blend on every frame. Off, inputs that move are an error",
        options=set(),
        get=lambda settings: not settings.follow,
        set=lambda settings, value: setattr(settings, "follow", not value),
    )
    automatic: BoolProperty(
        name="Auto Solve",
        description="Solve again when editing pauses and before a render. Off, the solution is locked",
        default=True,
        options=set(),
    )

    # Whether the node flips each side left to right. `sync/mirroring.py` adds `mirror_b`, which sets both.
    flips_a: BoolProperty(options={"HIDDEN"})
    flips_b: BoolProperty(options={"HIDDEN"})
    # Each side's crop, from `encode_placement`. `sync/placements.py` adds the properties that edit it.
    placement_a: StringProperty(options={"HIDDEN"})
    placement_b: StringProperty(options={"HIDDEN"})

    # The record of the last solve. These names are stored in .blend files.
    # Its fingerprint, as JSON, and digests of the large files' stat signatures and contents.
    solved_from: StringProperty()
    file_stamps: StringProperty()
    file_contents: StringProperty()
    # For inputs from a 3D scene: each solved frame's probe, and the fingerprint that hints at an edit.
    input_probes: StringProperty()
    scene_fingerprint: StringProperty()
    # The solved frames, and the transition's first and last frame at that time.
    frame_start: IntProperty()
    frame_end: IntProperty()
    transition: IntVectorProperty(size=2)
    # The fingerprint of the Time that Speed was baked from.
    timed_from: StringProperty()
    # The canvas's size in pixels, and what the maps leave out of the solution.
    canvas: IntVectorProperty(size=2)
    halfway: BoolProperty()
    layer_count: IntProperty(default=1)
    forms: StringProperty()
    # For the panel.
    model_name: StringProperty()
    provider: StringProperty()
    strategy: StringProperty()
    strategy_reason: StringProperty()
    warnings: StringProperty()
    # The label that the add-on last gave the node.
    title: StringProperty()
