"""Which files are the user's, and their text for messages."""

import linecache
import re
from pathlib import Path

from ..._files import note_source, read_text

HEADERS = Path(__file__).with_name("include")
RUNTIME = Path(__file__).with_name("runtime")
_OTHERS = re.compile(
    r"^/usr/(local/)?include/|^<|/include/c\+\+/|/lib/(gcc|clang)/|/ziglang/|/build-\w{32}/(include|standard)"
)


def is_users(file: str) -> bool:
    return not file.startswith((str(HEADERS), str(RUNTIME))) and not _OTHERS.search(file)


def users_texts(preprocessed: str) -> dict[Path, str]:
    """Also lets `Location.text` find their lines, whatever their encoding."""
    files = (file for file in set(re.findall(r'(?m)^# 1 "([^"]+)"', preprocessed)) if is_users(file))
    texts = {file: read_text(file) for file in files if Path(file).is_file()}
    for file, text in texts.items():
        note_source(file)
        linecache.cache[file] = len(text), None, [line + "\n" for line in text.split("\n")], file
    return {Path(file).resolve(): text for file, text in texts.items()}
