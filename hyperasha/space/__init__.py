"""The search space and its parameters."""

from hyperasha.space.space import Config, Space

__all__ = ["Config", "Space"]
