"""What the words of a row's `method` say about how it was timed."""

import re

_WORD = r"(?:host|warm|cold|flush)[a-z]*(?:[ _-]?ups?)?"
_DENIED = re.compile(
    rf"(?<![a-z0-9])(?:no|not|non|un|never|without|w/o|zero|0|skip[a-z]*|exclud[a-z]*)[ _-]?"
    rf"(?:(?:an?|any|the|on|l2|cache)[ _-]){{0,3}}{_WORD}"
    rf"|{_WORD} ?[=:(] ?(?:0|no|none|off|false)\b"
)


def _says(method: str, word: str) -> bool:
    """`no warm-up` and `warmup=0` do not say `warm`."""
    return bool(re.search(rf"(?<![a-z]){word}", _DENIED.sub(" ", method)))


def is_host_timed(method: str) -> bool:
    return _says(method, "host")


def l2_state(method: str) -> str:
    """A host timer averages back-to-back launches, which find their inputs in L2. Any other method starts cold."""
    if _says(method, "(cold|flush)"):
        return "cold"
    return "warm" if is_host_timed(method) or _says(method, r"warm\b") else "cold"
