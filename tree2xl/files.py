"""Reading and writing users' files."""

import locale
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import charset_normalizer

from tree2xl import limits
from tree2xl.errors import InputError

# Mostly numeric files give too few letters to tell one code page from another, so the candidates are few.
LIKELY_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252", locale.getencoding()]


def read_bytes(path: Path) -> bytes:
    try:
        limits.at_most(path.stat().st_size, limits.FILE_BYTES, f"Bytes in {path.name}", "Use a smaller file.")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if not content:
        raise InputError(f"{path.name} is empty.")
    return content


def decode(content: bytes, name: str, encoding: str | None = None) -> str:
    match = charset_normalizer.from_bytes(
        content, cp_isolation=[encoding] if encoding else LIKELY_ENCODINGS, threshold=10.0, enable_fallback=False
    ).best()
    if match is None:
        raise InputError(f"{name} is not text in {encoding or 'a usual encoding'}. Name its encoding with --encoding.")
    return str(match)


@contextmanager
def written_atomically(path: Path) -> Iterator[Path]:
    """Yield a draft beside `path`, which takes its place only if the block ends well."""
    draft = path.with_name(f".tree2xl-{secrets.token_hex(6)}.xlsx")
    try:
        draft.touch(exist_ok=False)
        if path.is_file():
            draft.chmod(path.stat().st_mode & 0o777 | 0o600)
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        os.replace(draft, path)
    except OSError as error:
        hint = " If it is open in Excel, close it." if isinstance(error, PermissionError) and path.exists() else ""
        raise InputError(f"Cannot write {path}: {error.strerror or error}.{hint}") from error
    finally:
        if os.path.lexists(draft):
            draft.unlink()
