"""Tells a folder that is as it was written from one that has been damaged since."""

import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

CHECKSUMS = "checksums.json"
_BLOCK_BYTES = 1 << 20
_known: dict[tuple[int, ...], int] = {}
"""The checksums of files found whole, so that a link to one is sealed without reading it."""


def seal(folder: Path) -> None:
    """Lists the files below the folder. Files that are added later are not watched."""
    paths = sorted(p for p in folder.rglob("*") if p.is_file() and p != folder / CHECKSUMS)
    listed = {}
    for path in paths:
        status = path.stat()
        checksum = _known.get(_stamp(status)) or _checksum(path)
        listed[str(path.relative_to(folder))] = [status.st_size, checksum, status.st_mtime_ns]
    (folder / CHECKSUMS).write_text(json.dumps(listed), encoding="utf-8")


def find_damage(folder: Path, thorough: bool = False) -> str | None:
    """In words, or None if every listed file is as it was.

    Unless `thorough`, a file of the same size that no one has written to since is not read again.
    """
    name = CHECKSUMS
    try:
        listed = json.loads((folder / CHECKSUMS).read_bytes())
        for name, (size, checksum, written) in listed.items():
            status = (folder / name).stat()
            is_untouched = status.st_mtime_ns == written and not thorough
            if status.st_size != size or not (is_untouched or _checksum(folder / name) == checksum):
                return f"{name} has changed"
            _known[_stamp(status)] = checksum
    except (OSError, ValueError, AttributeError, TypeError):
        return f"{name} is missing or unreadable"
    return None


def find_wrong_size(listed: bytes, sizes: Mapping[str, int]) -> str | None:
    """As `find_damage`, for files that are too far away to read."""
    try:
        wrong = [name for name, (size, *_) in json.loads(listed).items() if sizes.get(name) != size]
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


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
