"""Declares and reads a node's ROS parameters from one typed description."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import TypeAdapter
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node
from rclpy.parameter import Parameter

from anchor_align_ros.errors import validating
from anchor_align_ros.inference.options import Options


def declare_parameters(node: Node, schema: type[Options], read_only: bool = False) -> None:
    for name, field in schema.model_fields.items():
        # `schema` checks the types, so that a parameter may be unset and `10` may stand for `10.0`.
        descriptor = ParameterDescriptor(description=field.description, dynamic_typing=True, read_only=read_only)
        node.declare_parameter(name, None if field.is_required() else field.default, descriptor)


def read_parameters[OptionsType: Options](node: Node, schema: type[OptionsType]) -> OptionsType:
    values = {name: node.get_parameter(name).value for name in schema.model_fields}
    with validating(f"Parameters of {node.get_name()}"):
        return schema.pick(values)


def check_changes(schema: type[Options], changes: Sequence[Parameter]) -> None:
    """Validates each new value alone, because the others may not have been set yet."""
    for change in changes:
        if field := schema.model_fields.get(change.name):
            constrained: Any = Annotated[field.annotation, field]
            with validating(change.name):
                TypeAdapter(constrained).validate_python(change.value, strict=True)
