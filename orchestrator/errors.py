"""The error for anything that the user can put right."""

import difflib
from collections.abc import Iterable

MOST_LISTED = 12


class UserError(Exception):
    """Bad input. The message is one line: what was wrong, where, and what to do. Commands exit with status 2."""


def nearest(word: str, valid: Iterable[str]) -> str:
    """A hint to end an error with: the valid name most like `word`, or else the valid names."""
    names = sorted(set(valid))
    by_lower = {name.lower(): name for name in names}
    if close := difflib.get_close_matches(word.lower(), by_lower, n=1):
        return f'did you mean "{by_lower[close[0]]}"?'
    more = f" and {len(names) - MOST_LISTED} more" if len(names) > MOST_LISTED else ""
    return f"choose from: {', '.join(names[:MOST_LISTED])}{more}" if names else "there are none"
