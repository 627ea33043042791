"""The part of Universal Binary JSON that XGBoost writes. Typed arrays come back as NumPy arrays, without copying."""

import struct
from typing import Any

import numpy as np

_FORMATS = {b"i": ">b", b"U": ">B", b"I": ">h", b"l": ">i", b"L": ">q", b"d": ">f", b"D": ">d"}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def loads(content: bytes) -> Any:
    """Raises ValueError or RecursionError for damaged content."""
    reader = _Reader(content)
    return reader.value(reader.marker())


class _Reader:
    def __init__(self, content: bytes) -> None:
        self.content, self.at = memoryview(content), 0

    def take(self, count: int) -> memoryview:
        if not 0 <= count <= len(self.content) - self.at:
            raise ValueError(f"it is cut short at byte {self.at:,}")
        self.at += count
        return self.content[self.at - count : self.at]

    def marker(self) -> bytes:
        return bytes(self.take(1))

    def skip(self, marker: bytes) -> bool:
        if self.content[self.at : self.at + 1] != marker:
            return False
        self.at += 1
        return True

    def length(self) -> int:
        marker = self.marker()
        if marker not in b"iUIlL":
            raise ValueError(f"expected a length at byte {self.at:,}")
        return self.value(marker)

    def text(self) -> str:
        return str(self.take(self.length()), "utf-8")

    def value(self, marker: bytes) -> Any:
        if marker in _FORMATS:
            return struct.unpack(_FORMATS[marker], self.take(struct.calcsize(_FORMATS[marker])))[0]
        if marker in _CONSTANTS:
            return _CONSTANTS[marker]
        if marker == b"S":
            return self.text()
        if marker == b"[":
            return self.array()
        if marker != b"{":
            raise ValueError(f"unknown marker at byte {self.at:,}")
        members = {}
        while not self.skip(b"}"):
            key = self.text()
            members[key] = self.value(self.marker())
        return members

    def array(self) -> Any:
        if self.skip(b"$"):
            marker = self.marker()
            if marker not in _FORMATS or not self.skip(b"#"):
                raise ValueError(f"unknown kind of array at byte {self.at:,}")
            dtype = np.dtype(_FORMATS[marker])
            return np.frombuffer(self.take(self.length() * dtype.itemsize), dtype)
        if self.skip(b"#"):
            return [self.value(self.marker()) for _ in range(self.length())]
        items = []
        while not self.skip(b"]"):
            items.append(self.value(self.marker()))
        return items
