"""A streaming reader of a saved workbook's cells.

openpyxl gives either formulas or cached values, and expands each shared formula, which takes minutes on large books.
"""

import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from posixpath import normpath
from typing import IO, Any, NamedTuple
from xml.etree import ElementTree

from openpyxl.utils import column_index_from_string

from tree2xl import limits
from tree2xl.errors import InputError

MAIN = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"
_RELATION_ID = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}id"
_ROW, _VALUE, _FORMULA, _INLINE, _TEXT, _RUN = (MAIN + tag for tag in ("row", "v", "f", "is", "t", "r"))
_ESCAPE = re.compile(r"_x([0-9A-Fa-f]{4})_")
_NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_LONGEST_STRETCH_WITHOUT_A_ROW = 200_000_000


@dataclass(frozen=True)
class CellError:
    code: str

    def __str__(self) -> str:
        return self.code


Value = str | float | bool | CellError | None


class Formula(NamedTuple):
    """A formula's text, and the cell that it was written for: another one if the formula is shared."""

    text: str
    row: int
    column: int


Cells = dict[int, tuple[Value, Formula | None]]


def escape_text(text: str) -> str:
    """Spell the characters that XML cannot hold as Excel does."""
    return _NEEDS_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", text)


def unescape_text(text: str) -> str:
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text) if "_x" in text else text


class SavedBook:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        targets = {relation.get("Id"): relation.get("Target", "") for relation in relations}
        self.parts: dict[str, str] = {}
        for sheet in book.iter(MAIN + "sheet"):
            target = targets.get(sheet.get(_RELATION_ID), "")
            self.parts[sheet.get("name", "")] = target[1:] if target.startswith("/") else normpath("xl/" + target)
        calculation = book.find(MAIN + "calcPr")
        self.calculation = {} if calculation is None else calculation.attrib

    @cached_property
    def _strings(self) -> list[str]:
        with self.archive.open("xl/sharedStrings.xml") as part:
            return [_text(item) for item in _elements(part, MAIN + "si")]

    def rows(self, sheet: str) -> Iterator[tuple[int, Cells]]:
        """Each stored row's number, and by column the value and formula of its cells that hold either."""
        try:
            yield from self._rows(sheet)
        except InputError:
            raise
        except (ValueError, LookupError) as error:
            raise InputError(f"The workbook's sheet {sheet!r} is damaged: {error!r}.") from error

    def _rows(self, sheet: str) -> Iterator[tuple[int, Cells]]:
        masters: dict[str | None, Formula] = {}
        row = 0
        with self.archive.open(self.parts[sheet]) as part:
            for element in _elements(part, _ROW):
                row = int(element.get("r") or row + 1)
                cells: Cells = {}
                column = 0
                for cell in element:
                    address = cell.get("r")
                    column = column_index_from_string(address.rstrip("0123456789")) if address else column + 1
                    if len(cell):
                        source, formula = cell.find(_FORMULA), None
                        if source is not None:
                            formula = Formula(source.text or "", row, column)
                            if source.get("t") == "shared":
                                if source.text:
                                    masters[source.get("si")] = formula
                                formula = masters.get(source.get("si"), formula)
                        cells[column] = (self._value(cell), formula)
                yield row, cells

    def values(self, sheet: str) -> dict[int, dict[int, Value]]:
        return {row: {column: cell[0] for column, cell in cells.items()} for row, cells in self.rows(sheet)}

    def _value(self, cell: ElementTree.Element) -> Value:
        kind, text = cell.get("t"), cell.findtext(_VALUE)
        if kind is None or kind == "n":
            return float(text) if text else None
        if kind == "inlineStr":
            inline = cell.find(_INLINE)
            return None if inline is None else _text(inline)
        if text is None:
            return None
        if kind == "s":
            return self._strings[int(text)]
        if kind == "b":
            return text in ("1", "true")
        return CellError(text) if kind == "e" else unescape_text(text)


def _text(item: ElementTree.Element) -> str:
    runs = [item, *item.findall(_RUN)]
    return unescape_text("".join(run.findtext(_TEXT) or "" for run in runs))


def _elements(part: IO[bytes], tag: str) -> Iterator[ElementTree.Element]:
    """Stream the elements with one tag, freeing each after use."""
    parser: Any = ElementTree.XMLPullParser()
    unbroken = 0
    while chunk := part.read(1 << 16):
        unbroken += len(chunk)
        limits.at_most(unbroken, _LONGEST_STRETCH_WITHOUT_A_ROW, "Bytes in one row of a workbook", "It is damaged.")
        parser.feed(chunk)
        for _, element in parser.read_events():
            if element.tag == tag:
                yield element
                element.clear()
                unbroken = 0
    parser.close()


def refuse_zip_bomb(archive: zipfile.ZipFile, name: str) -> None:
    # zipfile never returns more than a part's stated size, so the stated sizes can be trusted.
    remedy = "Save only the records, as CSV, or use a smaller workbook."
    limits.at_most(
        sum(part.file_size for part in archive.infolist()), limits.UNZIPPED_BYTES, f"{name} unzipped", remedy
    )
    for part in archive.infolist():
        # Sheets of repeated formulas shrink by up to about 100 times; padding shrinks by 1,000.
        believable = max(20_000_000, 300 * part.compress_size)
        if "worksheets/" not in part.filename:  # Other parts are read whole.
            believable = min(believable, limits.FILE_BYTES)
        limits.at_most(part.file_size, believable, f"Bytes in one unzipped part of {name}", remedy)


@contextmanager
def open_book(file: Path | IO[bytes], name: str = "") -> Iterator[SavedBook]:
    name = name or getattr(file, "name", "")
    try:
        archive = zipfile.ZipFile(file)
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from error
    except (zipfile.BadZipFile, ValueError) as error:
        raise InputError(f"{name} is not an .xlsx workbook. Save it as .xlsx, without a password.") from error
    with archive:
        refuse_zip_bomb(archive, name)
        if not {"xl/workbook.xml", "xl/_rels/workbook.xml.rels"} <= set(archive.namelist()):
            raise InputError(f"{name} is not an .xlsx workbook. Save it as .xlsx.")
        try:
            yield SavedBook(archive)
        except (zipfile.BadZipFile, zlib.error, ElementTree.ParseError) as error:
            raise InputError(f"{name} is damaged: {error}.") from error
