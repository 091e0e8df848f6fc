"""Reading and changing a chain's frames per transition, hold and easing.

Time's keyframes are the only record of them. The chain's value of a parameter is its most common one, and
a change applies only to the transitions that have it, so the user's edits to the others are kept.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, Literal, NamedTuple, TypeAlias

from ...core.easing import Easing
from ...core.errors import MorphError
from ..chain import find_chain, update_chains
from ..files import get_file_path, get_source_datablock
from ..nodes import MorphNode, get_fcurves, get_source_socket
from .easing import detect_easing, set_easing

# The frames in a transition between two stills, with both ends.
DEFAULT_FRAME_COUNT = 48
# On a Morph node: the parameters in which it differed from its chain at a change. Without this record, a
# slider that passes through the node's own value would take the node along.
OVERRIDES_KEY = "morphnode_timing_overrides"

Parameter: TypeAlias = Literal["duration", "hold", "easing"]
PARAMETERS: tuple[Parameter, ...] = ("duration", "hold", "easing")


class Transition(NamedTuple):
    """One Morph node and its Time `curve`, in keyframe time.

    `hold` is the gap before `first`: since the previous transition, or else since the scene's start.
    `easing` is None for a curve of any other shape.
    """

    node: Any
    curve: Any
    first: float
    duration: float
    hold: float
    easing: Easing | None

    @property
    def last(self) -> float:
        return self.first + self.duration


def divide_frames(frame_count: int, part_count: int) -> list[int]:
    """Return `part_count` whole durations that sum to `frame_count` and differ by at most 1."""
    boundaries = (round(frame_count * index / part_count) for index in range(part_count + 1))
    return [stop - start for start, stop in pairwise(boundaries)]


class ChainTiming:
    """The timing of the chain that contains `morph`. An instance is valid for one change."""

    def __init__(self, morph: MorphNode) -> None:
        self._morph = morph
        self._curves_by_path = get_fcurves(morph.node.id_data)
        self._start = morph.scene.frame_start * morph.time_scale
        self.transitions: list[Transition] = []
        for node in find_chain(morph.node).morphs:
            previous_last = self.transitions[-1].last if self.transitions else self._start
            self.transitions.append(self._read_transition(node, previous_last))

    def get_value(self, parameter: Parameter) -> Any:
        """Return the chain's value of `parameter`. The easing is None if no curve has a known one."""
        # The first hold also depends on where the chain is in the scene.
        transitions = self.transitions[parameter == "hold" :] or self.transitions
        transitions = [item for item in transitions if getattr(item, parameter) is not None]
        regular = [item for item in transitions if parameter not in _get_overrides(item.node)]
        counts = Counter(getattr(item, parameter) for item in regular or transitions)
        return max(counts, key=counts.__getitem__, default=None)

    def list_edited_nodes(self) -> list[Any]:
        """Return the nodes that keep their own value of some parameter when the chain's is changed."""
        edited_indices = {
            index
            for parameter in PARAMETERS
            for index, is_regular in enumerate(self._find_regular(parameter))
            if not is_regular and (index or parameter != "hold")
        }
        return [self.transitions[index].node for index in sorted(edited_indices)]

    def set_value(self, parameter: Parameter, value: Any) -> None:
        """Change `parameter` in the transitions that have the chain's value."""
        targets = []
        for transition, is_regular in zip(self.transitions, self._find_regular(parameter), strict=True):
            overrides = _get_overrides(transition.node) - {parameter}
            _set_overrides(transition.node, overrides if is_regular else overrides | {parameter})
            changes: dict[str, Any] = {parameter: value} if is_regular else {}
            targets.append(transition._replace(**changes))
        self._apply_targets(targets, value if parameter == "hold" else self.get_value("hold"))

    def reset_edits(self) -> None:
        """Give every transition the chain's values, and remove the other keyframes and modifiers of Time."""
        duration, hold, easing = map(self.get_value, PARAMETERS)
        for transition in self.transitions:
            _set_overrides(transition.node, ())
            _flatten_curve(transition.curve)
        self.transitions = [transition._replace(easing=None) for transition in self.transitions]
        targets = [
            item._replace(
                duration=duration, hold=hold if index else item.hold, easing=easing or Easing.LINEAR
            )
            for index, item in enumerate(self.transitions)
        ]
        self._apply_targets(targets, hold)

    def _read_transition(self, node: Any, previous_last: float) -> Transition:
        socket = node.inputs["Time"]
        curves = self._curves_by_path.get(socket.path_from_id("default_value"), [])
        is_keyframed = len(curves) == 1 and not (curves[0].driver or socket.is_linked)
        first, last = curves[0].range() if is_keyframed else (0, 0)
        if last <= first:
            name = node.label or node.name
            raise MorphError(f"Time is not set by keyframes on {name}, so the chain cannot be retimed.")
        return Transition(
            node, curves[0], first, last - first, first - previous_last, detect_easing(curves[0])
        )

    def _find_regular(self, parameter: Parameter) -> list[bool]:
        """Return, for each transition, whether it follows the chain's value of `parameter`."""
        values = [getattr(transition, parameter) for transition in self.transitions]
        chain_value = self.get_value(parameter)
        has_value = [value is not None and value == chain_value for value in values]
        if parameter == "duration" and values == divide_frames(round(sum(values)), len(values)):
            has_value = [True] * len(values)  # they differ only by rounding
        is_regular = [
            matches and parameter not in _get_overrides(transition.node)
            for matches, transition in zip(has_value, self.transitions, strict=True)
        ]
        return is_regular if any(is_regular) else has_value

    def _apply_targets(self, targets: list[Transition], end_hold: float) -> None:
        """Give each transition the duration, hold and easing of its target, whose `first` is ignored."""
        moves = []
        last = self._start
        for old, target in zip(self.transitions, targets, strict=True):
            new = target._replace(first=last + target.hold)
            last = new.last
            if new.easing and new.easing is not old.easing:
                set_easing(new.node, new.curve, new.easing)
            if (new.first, new.duration) != (old.first, old.duration):
                moves.append((old, new))
                for curve in self._list_input_curves(new.node):
                    _move_keyframes(curve, [(old, new)], shift_others=True)
        for curve in self._list_volume_curves():
            _move_keyframes(curve, moves, shift_others=False)
        self._update_scene_end(last, end_hold)
        update_chains(self._morph.node.id_data)

    def _list_input_curves(self, node: Any) -> list[Any]:
        """Return the keyframed curves of all inputs, so that a keyed Style stays in step with Time."""
        prefix = node.path_from_id("inputs")
        curve_lists = (curves for path, curves in self._curves_by_path.items() if path.startswith(prefix))
        return [curve for curves in curve_lists for curve in curves if not curve.driver]

    def _list_volume_curves(self) -> list[Any]:
        """Return the curves that cross-fade the sound of the chain's movies."""
        scene = self._morph.scene
        strips = scene.sequence_editor.strips_all if scene.sequence_editor else ()
        if not (sound_strips := [strip for strip in strips if strip.type == "SOUND" and strip.sound]):
            return []
        sockets = [item.node.inputs[side] for item in self.transitions for side in "AB"]
        sources = filter(None, map(get_source_datablock, self._morph.find_nodes_upstream_of(sockets)))
        paths = set(map(get_file_path, sources))
        curves_by_path = get_fcurves(scene)
        return [
            curve
            for strip in sound_strips
            if get_file_path(strip.sound) in paths
            for curve in curves_by_path.get(strip.path_from_id("volume"), [])
            if not curve.driver
        ]

    def _update_scene_end(self, last: float, end_hold: float) -> None:
        """A scene that ends with the chain still does, and a scene that contains it is never too short."""
        scene = self._morph.scene
        first_node, last_node = self.transitions[0].node, self.transitions[-1].node
        first_source = get_source_socket(first_node.inputs["A"])
        is_loop = first_node != last_node and first_source == get_source_socket(last_node.inputs["B"])

        def compute_end_frame(last: float, hold: float) -> int:
            # A loop reaches its first image one frame after its end.
            return round((last + (-1 if is_loop else hold)) / self._morph.time_scale)

        old_last = self.transitions[-1].last
        frame_end = compute_end_frame(last, max(end_hold, 0))
        if scene.frame_end == compute_end_frame(old_last, max(self.get_value("hold"), 0)):
            scene.frame_end = frame_end
        elif scene.frame_end >= compute_end_frame(old_last, 0):
            scene.frame_end = max(scene.frame_end, frame_end)


def _get_overrides(node: Any) -> set[str]:
    return set(node.get(OVERRIDES_KEY, "").split())


def _set_overrides(node: Any, parameters: Iterable[str]) -> None:
    if text := " ".join(sorted(parameters)):
        node[OVERRIDES_KEY] = text
    else:
        node.pop(OVERRIDES_KEY, None)


def _move_keyframes(curve: Any, moves: list[tuple[Transition, Transition]], shift_others: bool) -> None:
    """Stretch the keyframes within each old transition of `moves` over the new one, handles included.

    With `shift_others`, there is one move, and each other keyframe keeps its distance from the nearer end.
    """
    for point in curve.keyframe_points:
        frame = point.co.x
        if move := next(((old, new) for old, new in moves if old.first <= frame <= old.last), None):
            old, new = move
            scale = new.duration / old.duration
            new_frame = new.first + (frame - old.first) * scale
        elif shift_others:
            ((old, new),) = moves
            scale = 1.0
            new_frame = frame + (new.first - old.first if frame < old.first else new.last - old.last)
        else:
            continue
        for coordinates in (point.co, point.handle_left, point.handle_right):
            coordinates.x = new_frame + (coordinates.x - frame) * scale
        point.period *= scale
    curve.update()


def _flatten_curve(curve: Any) -> None:
    """Leave only the first and the last keyframe of `curve`, with the values 0 and 1."""
    points = curve.keyframe_points
    while len(points) > 2:
        points.remove(points[1], fast=True)
    while curve.modifiers:
        curve.modifiers.remove(curve.modifiers[0])
    points[0].co.y, points[1].co.y = 0, 1
