"""A bug of ours that one object or one proxy brings on must not reach the others."""

import traceback
from pathlib import PurePath

_FIRST_RAISED_AT = "First raised at "


def describe_bug(error: Exception) -> str:
    """The exception's text could quote a Secret, so this names its place."""
    return f"Fleetgate failed on it ({type(error).__name__} at {place_of(error)}); please report this"


def place_of(error: Exception) -> str:
    for note in getattr(error, "__notes__", ()):
        if note.startswith(_FIRST_RAISED_AT):
            return str(note.removeprefix(_FIRST_RAISED_AT))
    *_, (frame, line) = traceback.walk_tb(error.__traceback__)
    return f"{PurePath(frame.f_code.co_filename).name}:{line}"


def first_raised_at(place: str, error: Exception) -> Exception:
    """For an exception that stands in for an earlier one, whose traceback was not kept."""
    error.add_note(_FIRST_RAISED_AT + place)
    return error
