"""Undo and redo while timers solve nodes, separate duplicates and key Speed."""

import random
import zlib
from collections import Counter

import numpy as np
from editor_driver import (
    ASTRONAUT_LANDMARKS,
    CAT_LANDMARKS,
    NODE_EDITOR,
    EditorDriver,
    is_close,
    is_stale,
)

RANDOM_SEED = 21
RANDOM_ACTION_COUNT = 110
MAX_NODE_COUNT = 4
# The random session's first undo step follows Blender's initial one and that of `add_morph`.
FIRST_STEP_INDEX = 2


def hash_solution(morph):
    """Return a checksum of the node's fields. It reads every map, so a dangling pointer crashes here."""
    checksum = 0
    for node in morph.tree.nodes:
        if node.type == "IMAGE":
            assert node.image.packed_file.size
            if node.name.startswith("field"):
                pixels = np.empty(len(node.image.pixels), np.float32)
                node.image.pixels.foreach_get(pixels)
                checksum = zlib.crc32(pixels.data, checksum)
    return checksum


def get_keyframes(morph, socket_name):
    animation = morph.node.id_data.animation_data
    data_path = morph.node.inputs[socket_name].path_from_id("default_value")
    channels = animation.action.layers[0].strips[0].channelbag(animation.action_slot)
    return channels.fcurves.find(data_path)


def describe_solver_inputs(morph):
    images = [morph.node.inputs[side].links[0].from_node.image.name for side in "AB"]
    layers = morph.settings.guides.layers if morph.settings.guides else ()
    guides = [point.co[:] for layer in layers for spline in layer.splines for point in spline.points]
    return *images, morph.settings.stiffness, morph.settings.layers, *guides


async def test_undo_after_guides_on_a_chain_are_solved(window):
    driver = EditorDriver(window)
    await driver.add_morph("astronaut", "cat", "photographer")
    solutions = [hash_solution(morph) for morph in driver.morphs]
    await driver.open_editor()
    await driver.add_point_pair(ASTRONAUT_LANDMARKS[0], CAT_LANDMARKS[0])
    await driver.wait_until_solved()
    guided_solutions = [hash_solution(morph) for morph in driver.morphs]
    assert guided_solutions != solutions

    for shift, expected_solutions in ((False, solutions), (True, guided_solutions)):
        for _ in range(2):
            await driver.press_key("Z", ctrl=True, shift=shift)
            await driver.wait_until_solved()
        assert [hash_solution(morph) for morph in driver.morphs] == expected_solutions


async def test_undo_after_a_guide_is_moved_twice_and_solved(window):
    driver = EditorDriver(window)
    await driver.add_morph()
    await driver.open_editor()
    await driver.add_point_pair(ASTRONAUT_LANDMARKS[0], CAT_LANDMARKS[0])
    await driver.wait_until_solved()
    start, middle, end = (np.add(CAT_LANDMARKS[0], offset) for offset in (0, 0.06, 0.12))
    await driver.drag_in_pane("b", [start, middle])
    await driver.drag_in_pane("b", [middle, end])
    await driver.wait_until_solved()
    solution = hash_solution(driver.morphs[0])

    await driver.press_key("Z", ctrl=True)
    assert is_close(driver.read_guides()[0][1], middle, 0.008)
    await driver.wait_until_solved()
    assert hash_solution(driver.morphs[0]) != solution
    await driver.press_key("Z", ctrl=True, shift=True)
    assert is_close(driver.read_guides()[0][1], end, 0.008)
    await driver.wait_until_solved()
    assert hash_solution(driver.morphs[0]) == solution


async def test_undo_and_redo_while_a_job_waits_for_a_render(window):
    driver = EditorDriver(window)
    bpy = window.bpy
    await driver.add_morph()
    solution = hash_solution(driver.morphs[0])
    tree_names = bpy.data.node_groups.keys()
    driver.connect_render_layers()
    await window.hover_area(NODE_EDITOR)
    await driver.start_slow_capture()
    for height in (1, 2):  # both steps store the job's scratch scene
        window.scene.objects["Cube"].location.z = height
        driver.push_undo_step()

    for shift, expected_height in ((False, 1), (True, 2)):
        await window.press_key("Z", ctrl=True, shift=shift)
        await driver.wait_for_polls(2)
        assert window.scene.objects["Cube"].location.z == expected_height
        assert not (driver.is_job_running or bpy.app.is_job_running("RENDER") or driver.scheduler_state.error)
        assert bpy.data.scenes.keys() == ["Scene"]
        assert bpy.data.node_groups.keys() == tree_names
        assert hash_solution(driver.morphs[0]) == solution and is_stale(driver.morphs[0])


class RandomSession:
    """Random user actions, checked against a model of the undo stack."""

    def __init__(self, driver):
        self.driver = driver
        self.window = driver.window
        self.operators = driver.bpy.ops
        self.random = random.Random(RANDOM_SEED)
        self.history = [self.describe_file()]
        self.history_index = 0
        self.solution_by_inputs = {}
        self.action_counts = Counter()

    def describe_file(self):
        """Return all that the user has set, and the solution of each locked node."""
        nodes = {
            morph.node.name: (describe_solver_inputs(morph), morph.settings.automatic or hash_solution(morph))
            for morph in self.driver.morphs
        }
        last_time = get_keyframes(self.get_timed_morph(), "Time").keyframe_points[-1].co.y
        return nodes, last_time, self.window.scene.objects["Cube"].location.x

    def get_timed_morph(self):
        """Return the node whose Vector output is linked, so that a timer keys its Speed."""
        return next(morph for morph in self.driver.morphs if morph.node.name == "Morph")

    def record_undo_step(self):
        self.history_index += 1
        self.history[self.history_index :] = [self.describe_file()]

    def check_file(self):
        assert self.describe_file() == self.history[self.history_index]
        for morph in self.driver.morphs:
            solution = hash_solution(morph)
            if not is_stale(morph):
                assert self.solution_by_inputs.setdefault(describe_solver_inputs(morph), solution) == solution

    async def choose_morph(self):
        """Return a random node, once the timer has given each duplicate its own settings."""
        await self.window.wait_until(
            lambda: len({morph.tree for morph in self.driver.morphs}) == len(self.driver.morphs)
        )
        return self.random.choice(sorted(self.driver.morphs, key=lambda morph: morph.node.name))

    async def set_stiffness(self):
        morph = await self.choose_morph()
        morph.settings.stiffness = 1.5 - morph.settings.stiffness
        self.finish_property_edit()

    async def toggle_auto_solve(self):
        morph = await self.choose_morph()
        morph.settings.automatic = not morph.settings.automatic
        self.finish_property_edit()

    async def move_time_keyframe(self):
        keyframes = get_keyframes(self.get_timed_morph(), "Time")
        keyframes.keyframe_points[-1].co.y = self.random.uniform(0.5, 1)
        keyframes.id_data.update_tag()
        self.finish_property_edit()

    async def move_object(self):
        """An edit of other data, which leaves the nodes identical in two consecutive undo steps."""
        self.window.scene.objects["Cube"].location.x += 1
        self.finish_property_edit()

    def finish_property_edit(self):
        self.driver.push_undo_step()
        self.record_undo_step()

    async def add_guide(self):
        name = (await self.choose_morph()).node.name
        await self.window.wait_until(lambda: not self.driver.is_job_running)
        location = self.random.uniform(0.2, 0.8), self.random.uniform(0.2, 0.8)
        self.window.run_operator(self.operators.morphnode.add_guide, node=name, location=location)
        guides = self.driver.tree.nodes[name].node_tree.morphnode.guides
        guides.layers["B"].splines[-1].points[0].co = np.add(location, 0.05)
        self.finish_property_edit()

    async def duplicate_node(self):
        morph = await self.choose_morph()
        if len(self.driver.morphs) < MAX_NODE_COUNT:
            for node in self.driver.tree.nodes:
                node.select = node == morph.node
            self.window.run_operator(
                self.operators.node.duplicate, NODE_EDITOR, keep_inputs=True, linked=True
            )
            self.finish_property_edit()

    async def press_solve(self):
        name = (await self.choose_morph()).node.name
        await self.window.wait_until(lambda: not self.driver.is_job_running)
        self.window.run_operator(self.operators.morphnode.solve, push_undo=True, node=name)
        self.record_undo_step()

    async def wait_for_timers(self):
        """Let every automatic change happen, none of which may add an undo step or drop a redo step."""

        def has_correct_speed():
            morph = self.get_timed_morph()
            time, speed = (get_keyframes(morph, name) for name in ("Time", "Speed"))
            expected = (time.evaluate(4) - time.evaluate(2)) / 2
            return is_stale(morph) or (speed and abs(speed.evaluate(3) - expected) < 1e-5)

        await self.driver.wait_until_solved()
        await self.driver.wait_until_idle_and(has_correct_speed)

    async def undo(self):
        await self.window.press_key("Z", ctrl=True)
        self.history_index -= 1

    async def redo(self):
        await self.window.press_key("Z", ctrl=True, shift=True)
        self.history_index += 1

    async def jump_in_history(self):
        self.history_index = self.random.randrange(len(self.history))
        self.window.run_operator(self.operators.ed.undo_history, item=self.history_index + FIRST_STEP_INDEX)

    async def undo_during_job(self):
        morph = await self.choose_morph()
        morph.settings.automatic = True
        morph.settings.stiffness = self.random.random()
        self.finish_property_edit()
        await self.window.wait_until(lambda: self.driver.is_job_running)
        await self.undo()

    def get_action_weights(self):
        return {
            self.set_stiffness: 2, self.add_guide: 1, self.move_time_keyframe: 2, self.move_object: 2,
            self.toggle_auto_solve: 1, self.duplicate_node: 1, self.press_solve: 1, self.wait_for_timers: 5,
            self.undo: 6 * (self.history_index > 0),
            self.redo: 6 * (self.history_index < len(self.history) - 1),
            self.jump_in_history: 1, self.undo_during_job: 1,
        }  # fmt: skip

    async def run_random_action(self):
        weights = self.get_action_weights()
        (action,) = self.random.choices(list(weights), list(weights.values()))
        print(action.__name__, flush=True)
        self.action_counts[action.__name__] += 1
        await action()
        await self.window.process_events()
        self.check_file()


async def test_random_edits_solves_undos_and_redos(window):
    driver = EditorDriver(window)
    window.bpy.context.preferences.edit.undo_steps = 256
    await driver.add_morph("astronaut", "cat", "photographer")
    for morph in driver.morphs:
        morph.settings.layers = "ONE"
    tree = driver.tree
    vector_blur = tree.nodes.new("CompositorNodeVecBlur")
    tree.links.new(tree.nodes["Morph"].outputs["Vector"], vector_blur.inputs["Speed"])
    # Without a Viewer, no compositor job runs after each action.
    tree.nodes.remove(next(node for node in tree.nodes if node.type == "VIEWER"))
    await driver.wait_until_solved()
    driver.push_undo_step()
    await window.hover_area(NODE_EDITOR, 0.3)

    session = RandomSession(driver)
    for _ in range(RANDOM_ACTION_COUNT):
        await session.run_random_action()
    await session.wait_for_timers()
    session.check_file()
    assert len(session.action_counts) == len(session.get_action_weights()), session.action_counts
