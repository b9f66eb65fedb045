"""Says when a command's files now lie beside those of an earlier run. Nothing is deleted: it may be the user's."""

import re
import sys
from contextlib import suppress
from pathlib import Path

import typer

# The sets of files that belong together. `exec` puts a launch's number and kernel in front.
_SETS = (
    re.compile(
        r"(\d{3,}-.*\.)?(run\.ascendsim|timeline\.(png|html)|perfetto\.json|(stalls|lines)\.csv)|sensitivity\.(csv|png)"
    ),
    re.compile(r"compare\.(csv|png|html)|\d{1,2}-.*\.ascendsim"),
)
_MOST_NAMED = 6


def _stamps(folder: Path) -> dict[str, tuple[int, int]]:
    """A file is written by replacing it, which gives it another inode."""
    found = {}
    with suppress(OSError):
        for path in folder.iterdir():
            if any(names.fullmatch(path.name) for names in _SETS) and path.is_file():
                found[path.name] = path.stat().st_ino, path.stat().st_mtime_ns
    return found


def watch_folder(ctx: typer.Context, out: Path | None) -> Path | None:
    """The callback of `--out`."""

    def note(folder: Path, before: dict[str, tuple[int, int]]) -> None:
        after, source = _stamps(folder), Path(ctx.params.get("saved_run") or "-").resolve()
        kept = {name for name in after if after[name] == before.get(name)}
        touched = [names for names in _SETS if any(map(names.fullmatch, after.keys() - kept))]
        # `report` draws a saved run again, which is then no leftover.
        old = sorted(
            name
            for name in kept
            if any(names.fullmatch(name) for names in touched)
            and not (name.endswith(".ascendsim") and source in (folder, folder / name))
        )
        if old:
            listed = ", ".join(old[:_MOST_NAMED]) + f" and {len(old) - _MOST_NAMED} more" * (len(old) > _MOST_NAMED)
            print(f"note: {out} also holds files that are not of this run: {listed}", file=sys.stderr)

    if out is not None and (before := _stamps(out)):
        folder = out.resolve()
        ctx.call_on_close(lambda: note(folder, before))
    return out
