"""Drawing a node's state. The headline is always one row high, so that no button moves."""

import textwrap
from typing import Any, NamedTuple

from ..invalidation.events import SceneEdit
from ..jobs.scheduler import scheduler_state
from ..nodes import MorphNode

# In pixels, at an interface scale of 1.
CHARACTER_WIDTH = 7
# In characters.
MARGIN_WIDTH = 8
MIN_LINE_LENGTH = 16


class Headline(NamedTuple):
    text: str
    icon: str


def get_failure(morph: MorphNode) -> str:
    """Return why the node cannot be solved or rendered, as of the last poll and the last solve, or ""."""
    state = scheduler_state.states.get(morph.tree_uid)
    return (state.error if state else "") or scheduler_state.failures.get(morph.tree_uid, "")


def get_headline(morph: MorphNode) -> Headline:
    state = scheduler_state.states.get(morph.tree_uid)
    frames = morph.solved_frames
    if get_failure(morph):
        return Headline("Failed", "CANCEL")
    if not morph.settings.solved_from:
        return Headline("Not solved", "ERROR")
    if state and state.is_stale:
        return Headline("Out of date", "ERROR")
    if _is_scene_edited(morph):
        return Headline("May be out of date", "QUESTION")
    if morph.settings.warnings:
        return Headline("Solved, with a warning", "ERROR")
    frame_range = f" on frames {frames[0]} to {frames[-1]}" if len(frames) > 1 else ""
    return Headline(f"Solved{frame_range}", "CHECKMARK")


def draw_headline(layout: Any, morph: MorphNode) -> None:
    if scheduler_state.progress is not None:
        layout.progress(text="Solving. Esc stops it", factor=scheduler_state.progress)
        return
    row = layout.row()
    row.alert = bool(get_failure(morph))
    row.label(**get_headline(morph)._asdict())


def draw_details(layout: Any, context: Any, morph: MorphNode) -> None:
    """Draw messages. Their number varies, so they belong below every button."""
    settings = morph.settings
    column = layout.column(align=True)
    state = scheduler_state.states.get(morph.tree_uid) if scheduler_state.progress is None else None
    failure = get_failure(morph)
    draw_paragraph(column, context, failure, "CANCEL")
    if state and not failure:
        draw_paragraph(column, context, state.message, "ERROR")
    if state and not state.is_stale and _is_scene_edited(morph):
        draw_paragraph(column, context, "The 3D scene was edited. The next render checks it.", "QUESTION")
    # An error that belongs to a node appears only in that node's panel.
    if scheduler_state.error not in (failure, *scheduler_state.failures.values()):
        draw_paragraph(column, context, scheduler_state.error, "CANCEL")
    for warning in settings.warnings.splitlines():
        draw_paragraph(column, context, warning, "ERROR")
    if settings.strategy:
        draw_paragraph(column, context, f"Strategy: {settings.strategy}. {settings.strategy_reason}", "INFO")
    if settings.solved_from:
        layers = "1 layer" if settings.layer_count == 1 else f"{settings.layer_count} layers"
        summary = f"{layers}. Model: {settings.model_name}, on {settings.provider}"
        draw_paragraph(column, context, summary, "INFO")


def _is_scene_edited(morph: MorphNode) -> bool:
    return scheduler_state.scene_edits.get(morph.tree_uid, SceneEdit.NONE) is not SceneEdit.NONE


def draw_paragraph(layout: Any, context: Any, text: str, icon: str) -> None:
    character_width = CHARACTER_WIDTH * (context.preferences.system.ui_scale or 1)
    line_length = max(int(context.region.width / character_width) - MARGIN_WIDTH, MIN_LINE_LENGTH)
    for index, line in enumerate(textwrap.wrap(text, line_length)):
        layout.label(text=line, icon="BLANK1" if index else icon, translate=False)
