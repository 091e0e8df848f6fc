"""Adding, exporting and importing guides."""

from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import bpy
from bpy.props import BoolProperty, EnumProperty, FloatVectorProperty, StringProperty

from ....core.errors import MorphError
from ...files import resolve_path
from ...nodes import MorphNode, require_morph, resolve_handle
from ...ownership import require_editable
from .add import FILE_PROPERTY
from .solve import NODE_PROPERTY
from .stepped import SteppedOperator, Steps

if TYPE_CHECKING:
    from ...inputs.capture import CapturedInputs

# In canvas units.
CURVE_HALF_LENGTH = 0.1


class MORPHNODE_OT_add_guide(SteppedOperator, bpy.types.Operator):
    """Add a guide on A, with its partner on B where the match now puts it"""

    bl_idname = "morphnode.add_guide"
    bl_label = "Add Guide"
    bl_options = {"UNDO", "INTERNAL"}

    node: StringProperty(**NODE_PROPERTY)
    kind: EnumProperty(
        name="Kind",
        items=[
            ("POINT", "Point", "A point on A and its partner on B"),
            ("CURVE", "Curve", "A curve on A and its partner on B"),
            ("PIN", "Pin", "A point that stays where it is"),
        ],
    )
    location: FloatVectorProperty(
        name="Location",
        description="From 0 to 1 across the frame, starting at its lower left corner",
        size=2,
        default=(0.5, 0.5),
        options={"SKIP_SAVE"},
    )

    def run_steps(self, context: Any) -> Steps:
        import numpy as np

        from ...guides.bezier import make_smooth_spline
        from ...guides.edits import GuideEditor, create_pair
        from ...storage.baked import load_solution

        morph = require_morph(context, self.node)
        require_editable(morph.tree)
        if not morph.settings.solved_from:
            raise MorphError("Solve the node first, so that the guide can start where the match puts it.")
        morph, inputs = yield from _capture_current_inputs(morph)
        frame = morph.scene.frame_current
        x, y = self.location
        x_offsets = (-CURVE_HALF_LENGTH, 0, CURVE_HALF_LENGTH) if self.kind == "CURVE" else (0,)
        points = np.array([(x + x_offset, 1 - y) for x_offset in x_offsets])
        solution = None if self.kind == "PIN" else load_solution(morph.tree, frame)
        GuideEditor(morph, inputs).add_pairs(
            create_pair(solution, "a", make_smooth_spline(points, closed=False), frame)
        )


class _GuidesFileOperator(SteppedOperator):
    node: StringProperty(**NODE_PROPERTY)
    filepath: StringProperty(**FILE_PROPERTY)
    filter_glob: StringProperty(default="*.json", options={"HIDDEN"})

    def invoke(self, context: Any, _event: Any) -> set[str]:
        self.filepath = self.filepath or "guides.json"
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def execute(self, context: Any) -> set[str]:
        return self.run_blocking(context)

    def run_steps(self, context: Any) -> Steps:
        morph, inputs = yield from _capture_current_inputs(require_morph(context, self.node))
        self.transfer_guides(morph, inputs, resolve_path(self.filepath))

    def transfer_guides(self, morph: MorphNode, inputs: "CapturedInputs", path: Path) -> None:
        raise NotImplementedError


class MORPHNODE_OT_export_guides(_GuidesFileOperator, bpy.types.Operator):
    """Write the guides and subject clicks to a file, which the command line and the library read too"""

    bl_idname = "morphnode.export_guides"
    bl_label = "Export Guides"

    check_existing: BoolProperty(default=True, options={"HIDDEN"})

    def transfer_guides(self, morph: MorphNode, inputs: "CapturedInputs", path: Path) -> None:
        from ...guides.exchange import export_guides

        export_guides(morph, inputs, path)
        self.report({"INFO"}, f"Wrote {path}.")


class MORPHNODE_OT_import_guides(_GuidesFileOperator, bpy.types.Operator):
    """Read guides and subject clicks from a guides file"""

    bl_idname = "morphnode.import_guides"
    bl_label = "Import Guides"
    bl_options = {"UNDO"}

    replace: BoolProperty(
        name="Replace", description="Remove the guides that are there", options={"SKIP_SAVE"}
    )

    def transfer_guides(self, morph: MorphNode, inputs: "CapturedInputs", path: Path) -> None:
        from ...guides.exchange import import_guides

        import_guides(morph, inputs, path, keep_existing=not self.replace)


def _capture_current_inputs(morph: MorphNode) -> Generator[float, None, tuple[MorphNode, "CapturedInputs"]]:
    """Capture the solved frame nearest to the current one, for the images' sizes and placements."""
    from ...jobs.solving import get_cached_capture

    handle = morph.handle
    frames = morph.solved_frames
    inputs = yield from get_cached_capture(morph, min(max(morph.scene.frame_current, frames[0]), frames[-1]))
    return resolve_handle(handle), inputs


CLASSES = (MORPHNODE_OT_add_guide, MORPHNODE_OT_export_guides, MORPHNODE_OT_import_guides)
