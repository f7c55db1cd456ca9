"""The folder that a local run's results go to."""

import json
import os
import re
import shutil
import tempfile
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from twinless.daemon.report import Summary
from twinless.daemon.tables.spec import TableSpec
from twinless.protocol.errors import InputError

#: The folder for a dry run's results, inside that for a real run's.
DRY_RUN = "dry-run"
#: The leader's are at the top too.
_TOP_FILES = ("groups.csv", "plan.csv", "summary.json")
_OUTPUT = r"(kept|removed|aligned)\.[^/\0]+|(groups|plan)\.csv|report\.html|samples\.json"
_PARTYS_FILE = re.compile(rf"(?!\.\.?/)[^/\0]+/({_OUTPUT})")


def check_names(tables: Mapping[str, TableSpec]) -> None:
    for party in tables:
        if party in ("", ".", "..", DRY_RUN, *_TOP_FILES) or "/" in party or not _is_text(party):
            raise InputError(f"{party!r} cannot name a party's folder. Choose another name.")


def check_room(tables: Mapping[str, TableSpec], out: Path, protect: Path | None = None) -> None:
    """Refuse now what would stop the results half way into `out`, or overwrite an input."""
    if not _is_text(str(out)):
        raise InputError(f"the path {str(out)!r} is not plain UTF-8 text. Choose another folder.")
    folders = [out / party for party in tables]
    for folder in (out, *folders):
        nearest = next(place for place in (folder, *folder.parents) if os.path.lexists(place))
        if not nearest.is_dir():
            raise InputError(f"{nearest} is not a folder. Choose another place for the results.")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise InputError(f"cannot write in {nearest}. Choose another place for the results.")
    folders = [folder.resolve() for folder in folders]
    sources = [spec.path for spec in tables.values() if not spec.is_database]
    for given in filter(None, (*sources, protect)):
        path = given.resolve()
        if any(folder.is_relative_to(path) for folder in folders):
            raise InputError(f"the results would go inside {given}. Choose another folder.")
        among_outputs = path.parent in folders and re.fullmatch(_OUTPUT, path.name)
        if among_outputs or path in [(out / name).resolve() for name in _TOP_FILES]:
            raise InputError(f"the results would overwrite {given}. Choose another folder.")


@contextmanager
def scratch_in(out: Path) -> Iterator[Path]:
    """A private folder; inside `out`, so that results can be renamed into place.

    Folders made on the way to it go again, unless they have got results.
    """
    with ExitStack() as stack:
        for folder in (*reversed(out.parents), out):
            if not folder.exists():
                folder.mkdir(exist_ok=True)
                stack.callback(_remove_if_empty, folder)
        name = stack.enter_context(tempfile.TemporaryDirectory(prefix=".twinless-", dir=out))
        yield Path(name).absolute()


def deliver(
    summary: Summary, made: Mapping[str, Path], tables: Mapping[str, TableSpec], out: Path
) -> None:
    """Move the files that each party `made` to `out`, in place of an earlier run's."""
    earlier, files = _listed(out), []
    for party, folder in made.items():
        (out / party).mkdir(mode=0o750, exist_ok=True)
        for path in sorted(folder.iterdir()):
            if path.name == "summary.json":
                continue
            if path.name in _TOP_FILES and party == summary.party:
                files.append(path.name)
                shutil.copy(path, out / path.name)
            files.append(f"{party}/{path.name}")
            shutil.move(path, out / files[-1])
    # One run's results may be the next one's sources.
    wanted = [*(out / name for name in files), *(spec.path for spec in tables.values())]
    for path in earlier:
        if not any(other.exists() and path.samefile(other) for other in wanted):
            path.unlink()
            _remove_if_empty(path.parent)
    summary.output = str(out)
    fields = summary.model_dump(mode="json", exclude_none=True) | {"files": files}
    text = json.dumps(fields, indent=2, ensure_ascii=False)
    (out / "summary.json").write_text(text + "\n", encoding="utf-8")


def _listed(out: Path) -> set[Path]:
    """The parties' files that an earlier run wrote. Any other file there is the user's."""
    try:
        names = json.loads((out / "summary.json").read_bytes())["files"]
        return {out / n for n in names if _PARTYS_FILE.fullmatch(n) and (out / n).is_file()}
    except (OSError, ValueError, KeyError, TypeError):
        return set()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _is_text(name: str) -> bool:
    """No control character, and no byte that is not UTF-8."""
    return all(unicodedata.category(char) not in ("Cc", "Cs") for char in name)
