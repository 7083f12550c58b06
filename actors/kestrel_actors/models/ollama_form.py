"""Held to a pattern, a model writes its turn as the start of a JSON string, and ends it with a mark to stop at."""

END = ";"


def wrapped(turn: str) -> str:
    return f'"{turn}{END}'


def unwrapped(reply: str) -> str:
    return reply.strip().removeprefix('"').removesuffix(END)
