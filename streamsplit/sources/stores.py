"""Where files live: on disk or in S3."""

import glob
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from typing import IO, Any

from streamsplit.errors import DataError, EngineError, first_line
from streamsplit.runtime.buckets import open_bucket


def pattern_root(pattern: str, separators: str = "/") -> str:
    """Returns the folder in which a pattern starts to match."""
    magic = next(i for i, letter in enumerate(pattern) if letter in "*?[")
    last = max(pattern.rfind(separator, 0, magic) for separator in separators)
    return pattern[: last + 1] or "."


class Store(ABC):
    """A place that holds files."""

    separator = "/"

    @abstractmethod
    def absolute(self, location: str) -> str: ...

    @abstractmethod
    def parent(self, path: str) -> str:
        """Returns the folder that holds a path, or "" at the top."""

    @abstractmethod
    def is_file(self, path: str) -> bool: ...

    @abstractmethod
    def is_folder(self, path: str) -> bool: ...

    @abstractmethod
    def walk(self, folder: str, is_hidden: Callable[[str], bool]) -> list[str]:
        """Returns the files at any depth. It need not enter hidden folders."""

    @abstractmethod
    def matches(self, pattern: str) -> tuple[list[str], list[str]]:
        """Returns the files that match, and the files in the folders that match."""

    @abstractmethod
    def size(self, path: str) -> int: ...

    @abstractmethod
    def read(self, path: str, length: int) -> bytes:
        """Reads up to `length` bytes from the start or, if it is negative, from the end."""

    @abstractmethod
    def stamps(self, paths: Sequence[str]) -> dict[str, object]:
        """Returns for each file a value that changes when it is rewritten or removed."""

    def identities(self, paths: Sequence[str]) -> list[str]:
        """Returns a text for each path, the same for paths that lead to the same file."""
        return list(paths)


class Disk(Store):
    """This machine's files."""

    separator = os.sep

    def absolute(self, location: str) -> str:
        return os.path.abspath(os.path.expanduser(location))

    def parent(self, path: str) -> str:
        folder = os.path.dirname(path)
        return "" if folder == path else folder

    def is_file(self, path: str) -> bool:
        return os.path.exists(path) and not os.path.isdir(path)

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path)

    def walk(self, folder: str, is_hidden: Callable[[str], bool]) -> list[str]:
        def refuse(error: OSError) -> None:
            raise DataError(f"cannot read {error.filename}: {error.strerror}")

        found: list[str] = []
        if not os.path.isdir(folder):
            return found
        for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
            folders[:] = [name for name in folders if not is_hidden(name)]
            found += [os.path.join(parent, name) for name in files]
        return found

    def matches(self, pattern: str) -> tuple[list[str], list[str]]:
        found = set(map(os.path.abspath, glob.glob(os.path.expanduser(pattern), recursive=True)))
        files = {path for path in found if not os.path.isdir(path)}
        inner = {file for path in found - files for file in self.walk(path, lambda _: False)}
        return list(files), list(inner - files)

    def size(self, path: str) -> int:
        return os.path.getsize(path)

    def read(self, path: str, length: int) -> bytes:
        with open(path, "rb", buffering=0) as file:
            if length < 0:
                file.seek(max(0, os.fstat(file.fileno()).st_size + length))
            return file.read(abs(length))

    def stamps(self, paths: Sequence[str]) -> dict[str, object]:
        stamps: dict[str, object] = dict.fromkeys(paths)
        for path in paths:
            with suppress(OSError):
                status = os.stat(path)
                stamps[path] = status.st_ino, status.st_size, status.st_mtime_ns
        return stamps

    def identities(self, paths: Sequence[str]) -> list[str]:
        @cache
        def real(path: str) -> str:
            # realpath would look at every folder above each of thousands of files.
            folder, name = os.path.split(path)
            return (
                os.path.join(real(folder), name)
                if name and not os.path.islink(path)
                else os.path.realpath(path)
            )

        return list(map(real, paths))


class S3(Store):
    """Files in S3, by the same AWS_* variables and profiles as polars, which reads the rows."""

    def __init__(self) -> None:
        self._bucket = cache(open_bucket)
        self._sizes: dict[str, int] = {}
        self._tags: dict[str, object] = {}
        """The ETags that came with the last listings, and that `stamps` has not given out."""
        self._listed: set[str] = set()

    @contextmanager
    def _object(self, url: str) -> Iterator[tuple[Any, str]]:
        from obstore.exceptions import BaseError

        bucket, _, key = url.removeprefix("s3://").partition("/")
        try:
            yield self._bucket(bucket), key
        except (BaseError, OSError, ValueError) as error:
            raise EngineError(f"cannot read {url}: {first_line(error)}") from error

    def absolute(self, location: str) -> str:
        return location

    def parent(self, path: str) -> str:
        folder = path.rstrip("/").rpartition("/")[0]
        return "" if folder.endswith(":/") else folder

    def is_file(self, path: str) -> bool:
        # Asked first, as reading one object needs no right to list.
        if path.endswith("/") or path.count("/") < 3 or glob.has_magic(path):
            return False
        try:
            self.size(path)
        except EngineError:
            return False
        return True

    def is_folder(self, path: str) -> bool:
        try:
            with self._object(path) as (bucket, key):
                return any(bucket.list(key.rstrip("/") or None, chunk_size=1))
        except EngineError:
            # Whoever may not list cannot have been led astray by a listing.
            return False

    def walk(self, folder: str, is_hidden: Callable[[str], bool]) -> list[str]:
        top = "/".join(folder.split("/")[:3])
        with self._object(folder) as (bucket, key):
            pages = bucket.list(key.rstrip("/") or None, chunk_size=1_000)
            items = {f"{top}/{item['path']}": item for page in pages for item in page}
        sizes = {path: item["size"] for path, item in items.items()}
        self._sizes |= sizes
        self._tags |= {path: item["e_tag"] for path, item in items.items()}
        self._listed.add(folder)
        # Some tools mark a folder with an empty object of its name.
        folders = {path.rpartition("/")[0] for path in sizes}
        return [path for path in sizes if path not in folders and path != folder.rstrip("/")]

    def matches(self, pattern: str) -> tuple[list[str], list[str]]:
        steps = pattern.rstrip("/").split("/")
        files = []
        inner = []
        for path in self.walk(pattern_root(pattern), lambda _: False):
            names = path.split("/")
            if path == pattern or matches_pattern(names, steps):
                files.append(path)
            elif any(matches_pattern(names[:depth], steps) for depth in range(len(names))):
                inner.append(path)
        return files, inner

    def size(self, path: str) -> int:
        if path not in self._sizes:
            self._head(path)
        return self._sizes[path]

    def _head(self, path: str) -> None:
        with self._object(path) as (bucket, key):
            item = bucket.head(key)
        self._sizes[path], self._tags[path] = item["size"], item["e_tag"]

    def stamps(self, paths: Sequence[str]) -> dict[str, object]:
        """Returns the ETags: at first those that came with the listing, and later fresh ones."""
        for folder in [] if self._tags else list(self._listed):
            self.walk(folder, lambda _: False)
        for path in set(paths) - set(self._tags):
            with suppress(EngineError):
                self._head(path)
        tags, self._tags = self._tags, {}
        return {path: tags.get(path) for path in paths}

    def read(self, path: str, length: int) -> bytes:
        size = self.size(path)
        start, end = (max(0, size + length), size) if length < 0 else (0, min(size, length))
        with self._object(path) as (bucket, key):
            return bytes(bucket.get_range(key, start=start, end=end)) if size else b""

    def download(self, path: str, file: IO[bytes]) -> None:
        with self._object(path) as (bucket, key):
            file.writelines(bucket.get(key).stream())


def matches_pattern(names: Sequence[str], steps: Sequence[str]) -> bool:
    """Matches a path like a shell's pattern, in which only ** crosses a slash."""
    if not steps:
        return not names
    if steps[0] == "**":
        return any(matches_pattern(names[skipped:], steps[1:]) for skipped in range(len(names) + 1))
    return bool(names) and fnmatchcase(names[0], steps[0]) and matches_pattern(names[1:], steps[1:])


DISK = Disk()


@dataclass(frozen=True)
class FilePart:
    """One file of a source."""

    path: str
    partition: dict[str, str | None] = field(default_factory=dict, compare=False)
    label: str = ""
    """What messages call it, if not its path."""
    store: Store = field(default=DISK, compare=False)

    @property
    def is_remote(self) -> bool:
        return self.store is not DISK

    def head(self, length: int = 16) -> bytes:
        """Reads the file's first `length` bytes, or its last if that is negative."""
        try:
            return self.store.read(self.path, length)
        except OSError as error:
            raise DataError(f"cannot read {self}: {error.strerror}") from error

    def __str__(self) -> str:
        return self.label or self.path
