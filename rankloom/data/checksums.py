"""Tells a folder that is as it was written from one that has been damaged since."""

import json
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

CHECKSUMS = "checksums.json"
_BLOCK_BYTES = 1 << 20


def seal(folder: Path) -> None:
    """Lists the files below the folder. Files that are added later are not watched."""
    paths = sorted(p for p in folder.rglob("*") if p.is_file() and p != folder / CHECKSUMS)
    listed = {str(path.relative_to(folder)): _checksum(path) for path in paths}
    (folder / CHECKSUMS).write_text(json.dumps(listed), encoding="utf-8")


def find_damage(folder: Path) -> str | None:
    """In words, or None if every listed file is as it was."""
    name = CHECKSUMS
    try:
        for name, checksum in json.loads((folder / CHECKSUMS).read_bytes()).items():
            if _checksum(folder / name) != checksum:
                return f"{name} has changed"
    except (OSError, ValueError, AttributeError):
        return f"{name} is missing or unreadable"
    return None


def find_wrong_size(listed: bytes, sizes: Mapping[str, int]) -> str | None:
    """As `find_damage`, for files that are too far away to read."""
    try:
        wrong = [name for name, (size, _) in json.loads(listed).items() if sizes.get(name) != size]
    except (ValueError, AttributeError, TypeError):
        return f"{CHECKSUMS} is unreadable"
    return f"{wrong[0]} is missing or has changed" if wrong else None


def is_whole_archive(path: Path) -> bool:
    """A zip file, such as NumPy writes, has checksums of its own."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (OSError, zipfile.BadZipFile):
        return False


def _checksum(path: Path) -> list[int]:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            checksum = zlib.crc32(block, checksum)
        return [file.tell(), checksum]
