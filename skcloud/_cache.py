"""Bounded stores for results that are costly to compute again."""

import io
import os
import threading
import uuid
import warnings
from collections import OrderedDict
from collections.abc import Generator, Hashable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from filelock import FileLock, Timeout

_ENTRY_OVERHEAD = 400  # bytes for a key and an array's header
_IDLE_PASSES = 4
_SHARES = 8  # how many processes can fill one disk cache at once


def digest(*parts: Any) -> str:
    """A 128-bit hash of bytes, arrays, and plain values by their ``repr``."""
    state = xxhash.xxh3_128()
    for part in parts:
        if isinstance(part, np.ndarray):
            state.update(f"{part.dtype}{part.shape}".encode())
            state.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
        else:
            state.update(part if isinstance(part, bytes) else ascii(part).encode())
    return state.hexdigest()


class MemoryCache:
    """Keeps up to ``max_bytes``.

    Plain least-recently-used eviction never hits on repeated passes over slightly too many
    items. So a full cache turns newcomers away until its oldest entry has lain idle for several
    passes.
    """

    def __init__(self, max_bytes: int = 2**30) -> None:
        self.max_bytes = max_bytes
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._bytes = 0
        self._clock = 0
        self._guard = threading.Lock()
        self._work = threading.Lock()

    def get(self, key: Hashable) -> Any:
        with self._guard:
            if key not in self._entries:
                return None
            value, _ = self._entries.pop(key)
            self._clock += 1
            self._entries[key] = (value, self._clock)
            return value

    def put(self, key: Hashable, value: Any) -> None:
        with self._guard:
            self._clock += 1
            while self._entries and self._bytes + _size(value) > self.max_bytes:
                oldest, (old_value, used) = next(iter(self._entries.items()))
                if self._clock - used < _IDLE_PASSES * len(self._entries):
                    return
                del self._entries[oldest]
                self._bytes -= _size(old_value)
            if key not in self._entries and _size(value) <= self.max_bytes:
                self._entries[key] = (value, self._clock)
                self._bytes += _size(value)

    def take_turns(self, job: str, keys: list[str]) -> Generator[list[str]]:
        """Hand out ``keys`` to compute, while no other thread does."""
        if keys:
            with self._work:
                yield keys


class DiskCache:
    """One checksummed file an array. A damaged file counts as missing."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).expanduser()

    def get(self, key: str) -> np.ndarray | None:
        try:
            stored = self._path(key).read_bytes()
        except OSError:
            return None
        checksum, payload = stored[:32], stored[32:]
        return np.load(io.BytesIO(payload)) if checksum == digest(key, payload).encode() else None

    def put(self, key: str, value: np.ndarray) -> None:
        np.save(buffer := io.BytesIO(), value)
        payload, path = buffer.getvalue(), self._path(key)
        draft = path.with_suffix(f".{uuid.uuid4().hex}")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(digest(key, payload).encode() + payload)
            draft.replace(path)
        except OSError as error:
            with suppress(OSError):
                draft.unlink()
            warnings.warn(
                f"Cannot write to the cache {self.folder} ({error.strerror}). The results are "
                "right, but they are not kept.",
                stacklevel=2,
            )

    def take_turns(self, job: str, keys: list[str]) -> Generator[list[str]]:
        """Hand out ``keys`` in shares, each while no other process holds it.

        Free shares come first. The system frees the lock of a process that is killed.
        """
        shares: dict[int, list[str]] = {}
        for key in keys:
            shares.setdefault(int(key[:2], 16) % _SHARES, []).append(key)
        for patience in (0, -1):
            for number in list(shares):
                lock = FileLock(self.folder / "locks" / f"{job}-{number}")
                try:
                    lock.acquire(timeout=patience)
                except Timeout:
                    continue
                except OSError:
                    pass  # nothing can be stored here either, so there is nothing to wait for
                try:
                    yield shares.pop(number)
                finally:
                    lock.release()

    def _path(self, key: str) -> Path:
        return self.folder / key[:2] / key[2:]


def _size(value: Any) -> int:
    return getattr(value, "nbytes", 0) + _ENTRY_OVERHEAD
