"""A bug of ours that one object or one proxy brings on must not reach the others."""

import traceback
from pathlib import PurePath


def describe_bug(error: Exception) -> str:
    """The exception's text could quote a Secret, so this names its place."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{PurePath(frame.filename).name}:{frame.lineno}"
    return f"Fleetgate failed on it ({type(error).__name__} at {place}); please report this"
