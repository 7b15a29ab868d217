"""A serving folder, on disk or in an object store. A version appears whole or not at all."""

import contextlib
import functools
import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

import filelock
import fsspec

from rankloom.artifacts.manifest import Manifest
from rankloom.data.checksums import CHECKSUMS, find_damage, find_wrong_size
from rankloom.data.files import resolve
from rankloom.errors import InputError, NewerFormatError, RunError

MODEL_FILE = "saved_model.pb"
WITHDRAWN = "withdrawn"
KEPT_REFRESHES = 3

_parsed = functools.lru_cache(maxsize=32)(Manifest.parse)
"""A run asks for the same few again and again, and never changes one."""


class Store:
    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/")
        self._is_local = "://" not in url
        self._files, self._root = fsspec.url_to_fs(self.url, use_listings_cache=False)

    def _numbered(self, folder: str) -> list[int]:
        entries = self._files.ls(folder, detail=False) if self._files.isdir(folder) else []
        names = (PurePosixPath(entry).name for entry in entries)
        return sorted(int(name) for name in names if name.isascii() and name.isdigit())

    def versions(self) -> list[int]:
        """The whole ones, oldest first. The last is live."""
        numbers = self._numbered(self._root)
        return [n for n in numbers if self._files.exists(f"{self._root}/{n}/{MODEL_FILE}")]

    def live_version(self) -> int | None:
        return max(self.versions(), default=None)

    def live(self) -> Manifest | None:
        """If the live version's manifest is damaged, the newest that can be read stands in."""
        return next(self.newest_first(), None)

    def input_names(self) -> dict[str, str]:
        live = self.live()
        return live.input_names if live else {}

    def before(self, version: int) -> Manifest | None:
        return next((found for found in self.newest_first() if found.version < version), None)

    def newest_first(self) -> Iterator[Manifest]:
        return self._readable(map(str, reversed(self.versions())))

    def withdrawn(self) -> list[Manifest]:
        numbers = self._numbered(f"{self._root}/{WITHDRAWN}")
        return list(self._readable(f"{WITHDRAWN}/{number}" for number in numbers))

    def _readable(self, versions: Iterable[str]) -> Iterator[Manifest]:
        for version in versions:
            try:
                yield self.manifest(version)
            except NewerFormatError:
                raise
            except InputError:
                continue

    def damage(self, version: int) -> str | None:
        """What is wrong with the version's files, in words."""
        try:
            if not self.manifest(version).has_checksums:
                return None
        except NewerFormatError:
            raise
        except InputError:
            return "its manifest cannot be read"
        folder = f"{self._root}/{version}"
        if self._is_local:
            return find_damage(Path(folder), thorough=True)
        found = self._files.find(folder, detail=True)
        sizes = {path.removeprefix(f"{folder}/"): info["size"] for path, info in found.items()}
        listed = self._files.cat_file(f"{folder}/{CHECKSUMS}") if CHECKSUMS in sizes else b""
        return find_wrong_size(listed, sizes)

    def manifest(self, version: int | str) -> Manifest:
        source = f"{self.url}/{version}"
        try:
            content = self._files.cat_file(f"{self._root}/{version}/{Manifest.file_name}")
        except FileNotFoundError:
            raise InputError(f"{source} has no manifest.") from None
        return _parsed(content, source)

    @contextlib.contextmanager
    def opened(self, version: int) -> Iterator[Path]:
        """The version as a local folder."""
        if self._is_local:
            yield Path(self._root, str(version))
        else:
            with tempfile.TemporaryDirectory(prefix="rankloom-") as folder:
                self._files.get(f"{self._root}/{version}/", f"{folder}/", recursive=True)
                yield Path(folder)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        self._files.makedirs(self._root, exist_ok=True)
        # The lock sits outside the folder, which so holds versions and nothing else.
        lock = Path(self._root).with_name(f".{Path(self._root).name}.lock")
        with filelock.FileLock(lock) if self._is_local else contextlib.nullcontext():
            yield

    def publish(self, model: Path, manifest: Manifest, judged_against: int | None) -> int:
        """Numbers the version. Refuses if another has gone live since it was judged."""
        with self._locked():
            self._require_live(judged_against)
            used = self._numbered(self._root) + self._numbered(f"{self._root}/{WITHDRAWN}")
            version = max(used, default=0) + 1
            numbered = manifest.model_copy(update={"version": version})
            if self._is_local:
                self._stage_and_rename(model, numbered)
            else:
                self._upload(model, numbered, judged_against)
            return version

    def _require_live(self, expected: int | None) -> None:
        if (live := self.live_version()) != expected:
            raise RunError(f"Version {live} went live while this run was under way. Run it again.")

    def _stage_and_rename(self, model: Path, manifest: Manifest) -> None:
        staged = Path(self._root, ".staged")
        shutil.rmtree(staged, ignore_errors=True)
        try:
            shutil.copytree(model, staged)
            manifest.save(staged)
            for path in [*staged.rglob("*"), staged]:
                descriptor = os.open(path, os.O_RDONLY)
                os.fsync(descriptor)
                os.close(descriptor)
            staged.rename(staged.with_name(str(manifest.version)))
        finally:
            shutil.rmtree(staged, ignore_errors=True)

    def _upload(self, model: Path, manifest: Manifest, judged_against: int | None) -> None:
        """An object store cannot rename, so the file that makes the folder a model goes last."""
        target = f"{self._root}/{manifest.version}"
        content = manifest.as_json().encode()
        try:
            self._files.pipe_file(f"{target}/{Manifest.file_name}", content, mode="create")
        except FileExistsError:
            raise RunError(
                f"Another run is pushing version {manifest.version}. Run again."
            ) from None
        try:
            for path in model.rglob("*"):
                if path.is_file() and path != model / MODEL_FILE:
                    self._files.put_file(str(path), f"{target}/{path.relative_to(model)}")
            self._require_live(judged_against)
            self._files.put_file(str(model / MODEL_FILE), f"{target}/{MODEL_FILE}")
        except BaseException:
            self._files.rm(target, recursive=True)
            raise

    def roll_back(self, to: int | None = None) -> tuple[list[int], int]:
        """Withdraws the versions after `to`. Returns their numbers, and that of the one now live.

        By default `to` is the newest whole version with other weights, if there is one.
        """
        with self._locked():
            versions = self.versions()
            to = self._target(versions[:-1], to)
            self._files.makedirs(f"{self._root}/{WITHDRAWN}", exist_ok=True)
            # The oldest first, so that no server loads one of them on the way.
            withdrawn = [version for version in versions if version > to]
            for version in withdrawn:
                self._move(f"{self._root}/{version}", f"{self._root}/{WITHDRAWN}/{version}")
            return withdrawn, to

    def _target(self, earlier: list[int], to: int | None) -> int:
        if to is None:
            weights = self._weights_versions()
            live = list(weights.values())[-1:]
            others_first = sorted(earlier, key=lambda version: (weights[version] in live, -version))
            to = next((version for version in others_first if not self.damage(version)), None)
            if to is None:
                raise InputError(f"{self.url} has no earlier, whole version to go back to.")
        elif to not in earlier:
            kept = ", ".join(map(str, earlier)) or "none"
            raise InputError(f"--to {to}: the earlier versions in {self.url} are: {kept}.")
        elif damage := self.damage(to):
            raise InputError(f"--to {to}: that version is damaged: {damage}.")
        return to

    def _move(self, source: str, target: str) -> None:
        if self._is_local:
            Path(source).rename(target)
            return
        for path in self._files.find(source):
            self._files.cp_file(path, target + path.removeprefix(source))
        self._remove(source)

    def prune(self, keep: int) -> None:
        """Keeps the newest version of each of the newest `keep` trained models, the live model as
        it was trained, and its last few refreshes. Removes the rest, and unfinished uploads."""
        with self._locked():
            by_weights = defaultdict(list)
            for version, weights in self._weights_versions().items():
                by_weights[weights].append(version)
            models = list(by_weights.values())[-keep:]
            kept = {versions[-1] for versions in models}
            kept |= {
                n for versions in models[-1:] for n in (versions[0], *versions[-KEPT_REFRESHES:])
            }
            for number in self._numbered(self._root):
                if kept and number < max(kept) and number not in kept:
                    self._remove(f"{self._root}/{number}")
            for number in self._numbered(f"{self._root}/{WITHDRAWN}"):
                if kept and number < min(kept):
                    self._remove(f"{self._root}/{WITHDRAWN}/{number}")

    def _weights_versions(self) -> dict[int, int]:
        """For each version, the one for which its weights were trained."""
        known = {manifest.version: manifest.weights_version for manifest in self.newest_first()}
        return {version: known.get(version, version) for version in self.versions()}

    def _remove(self, folder: str) -> None:
        # Without this file it is no longer a version, even if the rest is never removed.
        with contextlib.suppress(FileNotFoundError):
            self._files.rm_file(f"{folder}/{MODEL_FILE}")
        self._files.rm(folder, recursive=True)


@contextlib.contextmanager
def open_model(url: str) -> Iterator[Path]:
    """A version folder, or the live version of a serving folder, as a local folder."""
    url = resolve(url, ".").rstrip("/")
    parent, _, name = url.rpartition("/")
    if Path(url, Manifest.file_name).exists():
        yield Path(url)
        return
    store, version = Store(url), None
    if versions := store.versions():
        version = versions[-1]
    elif name.isdigit() and int(name) in Store(parent).versions():
        store, version = Store(parent), int(name)
    if version is None:
        raise InputError(f"{url} is neither a Rankloom version nor a folder of versions.")
    store.manifest(version)
    with store.opened(version) as folder:
        yield folder
