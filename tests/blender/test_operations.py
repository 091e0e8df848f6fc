"""The conformance suite of the frame formula's operations, on compositor nodes."""

from operations_conformance import CASES, SIZE, assert_conforms, get_cases


def test_node_operations_conform(scene_fixture, bpy):
    from morphnode.blender.graph.builder import Graph
    from morphnode.blender.graph.operations import NodeOps

    graph = Graph(scene_fixture.tree)
    scene_fixture.set_resolution(SIZE, SIZE)

    def add_data_image(pixels):
        image = bpy.data.images.new("input", SIZE, SIZE, alpha=True, float_buffer=True, is_data=True)
        image.alpha_mode = "CHANNEL_PACKED"
        image.use_half_precision = False
        image.pixels.foreach_set(pixels.ravel())
        return graph.call_node("CompositorNodeImage", image=image)[0]

    assert len(get_cases(NodeOps)) == len(CASES)
    for case in get_cases(NodeOps):
        result = case.function(NodeOps(graph), *map(add_data_image, case.inputs))
        scene_fixture.connect_output(result.socket)
        assert_conforms(case, scene_fixture.render()[::-1])
