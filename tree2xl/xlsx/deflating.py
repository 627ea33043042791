"""A zip's parts through zlib-ng, which handles the same format as zlib in about half the time.

zipfile has no public way to take another codec, so this is the one module that touches its private parts.
"""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZipFile

from zlib_ng import zlib_ng

DeflateError: Any = zlib_ng.error

_MOST_PENDING = 40
_SHORT_TURN_SECONDS = 0.0001


def open_to_read(archive: ZipFile, name: str) -> IO[bytes]:
    part: Any = archive.open(name)
    if archive.getinfo(name).compress_type == ZIP_DEFLATED:
        part._decompressor = zlib_ng.decompressobj(-zlib_ng.MAX_WBITS)
    return part


class ZipInBackground:
    """Compresses and saves on a second core, in the order given, while the next parts are made.

    `writestr` and `namelist` are those of ZipFile, for openpyxl to call.
    """

    def __init__(self, archive: ZipFile, level: int, second_core: Executor) -> None:
        self._archive, self._level, self._second_core = archive, level, second_core
        self._names: list[str] = []
        self._pending: deque[Future[Any]] = deque()
        self._part: Any = None

    def namelist(self) -> list[str]:
        return self._names

    def writestr(self, name: str, content: str | bytes) -> None:
        self.write_blocks(name, [content.encode() if isinstance(content, str) else content])

    def write_blocks(self, name: str, blocks: Iterable[bytes]) -> None:
        self._names.append(name)
        self._later(self._open, name)
        for block in blocks:
            self._later(lambda block: self._part.write(block), block)

    def _open(self, name: str) -> None:
        self.close_part()
        self._part = self._archive.open(name, "w")
        self._part._compressor = zlib_ng.compressobj(self._level, zlib_ng.DEFLATED, -zlib_ng.MAX_WBITS)

    def close_part(self) -> None:
        if self._part:
            self._part.close()

    def _later(self, work: Callable[[Any], Any], argument: Any) -> None:
        self._pending.append(self._second_core.submit(work, argument))
        self.catch_up(_MOST_PENDING)

    def catch_up(self, leaving: int = 0) -> None:
        """Raises whatever went wrong in writing, such as a full disk."""
        while len(self._pending) > leaving:
            self._pending.popleft().result()


@contextmanager
def _short_turns() -> Iterator[None]:
    """The codec takes Python's lock back many times in a block, and would wait 5 ms for it each time."""
    usual = sys.getswitchinterval()
    if usual < 2 * _SHORT_TURN_SECONDS:  # Another thread that writes may have set it, and will put it back.
        yield
        return
    sys.setswitchinterval(_SHORT_TURN_SECONDS)
    try:
        yield
    finally:
        sys.setswitchinterval(usual)


@contextmanager
def zip_in_background(path: Path, level: int) -> Iterator[ZipInBackground]:
    with ZipFile(path, "w", ZIP_DEFLATED) as archive, _short_turns():
        second_core = ThreadPoolExecutor(1)
        parts = ZipInBackground(archive, level, second_core)
        try:
            yield parts
            parts.catch_up()
        finally:
            second_core.shutdown(cancel_futures=True)
            parts.close_part()
