"""The deterministic core: plain synchronous Python that never waits and never reads a file or a clock."""

# A run replays only under the version that wrote it, so raise this whenever the same inputs would give other events.
VERSION = "0.1.0"
