"""Excel's limits on formulas and text. No other engine enforces them, so the writer does."""

import re

from tree2xl import limits
from tree2xl.errors import InputError
from tree2xl.workbook.addresses import ROW

FORMULA_CHARACTERS = 8_192
FORMULA_BYTES = 16_384
NESTING = 64
ARGUMENTS = 255
LITERAL_CHARACTERS = 255
CELL_CHARACTERS = 32_767
CHART_SERIES = 255
ALWAYS_FITS = 2 * NESTING
"""A formula no longer than this cannot break any limit."""

_TOKEN = re.compile(r""""(?:[^"]|"")*"|(?:'[^']*'!)?[\w$.!:]+\(?|\S""")
_REMEDY = "Use a model with fewer trees, classes or categories."


def check_formula(formula: str, last_row: int, where: str) -> None:
    formula = formula.replace(ROW, str(last_row))
    limits.at_most(len(formula) + 1, FORMULA_CHARACTERS, f"Characters in a formula at {where}", _REMEDY)
    size, arguments = 0, []
    for token in _TOKEN.findall(formula):
        if token[0] == '"':
            limits.at_most(len(token) - 2, LITERAL_CHARACTERS, f"Characters in a formula's text at {where}", _REMEDY)
            size += 2 * len(token)
        elif token[-1] in "({":
            arguments.append(1)
            size += 4
            limits.at_most(len(arguments), NESTING, f"Nested functions at {where}", _REMEDY)
        elif token in ")}":
            limits.at_most(arguments.pop(), ARGUMENTS, f"Arguments of one function at {where}", _REMEDY)
        elif token == ",":
            arguments[-1] += 1
            size += 4  # Excel compiles a jump after each branch of an IF.
        else:
            size += 1 if token in "+-*/&<>=" else 15 if ":" in token else 9
    limits.at_most(size, FORMULA_BYTES, f"Bytes in a compiled formula at {where}", _REMEDY)


def check_text(text: str) -> None:
    # Excel counts UTF-16 units.
    if len(text) > CELL_CHARACTERS // 2 and len(text.encode("utf-16-le", "replace")) // 2 > CELL_CHARACTERS:
        raise InputError(
            f"A cell would hold {len(text):,} characters, and Excel allows {CELL_CHARACTERS:,}: {text[:40]!r}... "
            "Shorten the name, label or value, or use fewer categories."
        )


def check_sheet_name(name: str) -> None:
    if not 0 < len(name) <= 31 or re.search(r"[:\\/?*\[\]]", name):
        raise InputError(f"{name!r} cannot be a sheet's name.")
