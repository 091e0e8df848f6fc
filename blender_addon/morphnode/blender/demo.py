"""`python -m morphnode.blender.demo A B OUT.blend FRAME_COUNT`: save a shot that opens in the compositor."""

import sys

import bpy

from . import register


def main(image_a: str, image_b: str, blend_path: str, frame_count: str) -> None:
    bpy.ops.wm.read_factory_settings(use_empty=True)
    register()
    bpy.ops.morphnode.add(image_a=image_a, image_b=image_b, frame_start=1, frame_end=int(frame_count))
    scene = bpy.context.scene
    scene.frame_set((1 + int(frame_count)) // 2)
    scene.render.filepath = "//frames/morph_"
    for area in bpy.data.screens["Layout"].areas:
        if area.type == "VIEW_3D":
            area.type = "NODE_EDITOR"
            space = area.spaces.active
            space.tree_type, space.show_backdrop = "CompositorNodeTree", True
    bpy.ops.file.pack_all()
    bpy.ops.wm.save_as_mainfile(filepath=blend_path, compress=True, relative_remap=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
