"""Drivers that output exactly the value of their expression."""

from typing import Any


def add_exact_driver(owner: Any, property_name: str) -> Any:
    """Drive a scalar property of `owner`, and return the driver."""
    curve = owner.driver_add(property_name)
    remove_driver_mapping(curve)
    return curve.driver


def add_scene_variable(driver: Any, name: str, data_path: str) -> Any:
    """Give `driver` a variable that reads `data_path` of the evaluated scene, and return its target."""
    variable = driver.variables.new()
    variable.name = name
    variable.type = "CONTEXT_PROP"
    target = variable.targets[0]
    target.context_property = "ACTIVE_SCENE"
    target.data_path = data_path
    return target


def remove_driver_mapping(curve: Any) -> None:
    """Remove the identity Bezier curve that Blender gives a new driver. It maps 0.25 to 0.24999998."""
    curve.keyframe_points.clear()
