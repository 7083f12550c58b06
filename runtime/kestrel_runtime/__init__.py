"""The deterministic core: plain synchronous Python that never waits and never reads a file or a clock."""

VERSION = "0.3.0"
"""Of the package."""

ENGINE = "3"
"""A run replays only under the engine that wrote it. Raise this whenever the same inputs would give other events."""

SAME_FRAMES = ("0.1.0", "2", ENGINE)
"""The engines whose cards and Frames read as this one's, oldest first. What was trained on one suits them all."""
