"""Model and Settings: the constants that formulas read, and the record of how the workbook was made."""

from tree2xl.workbook import styles
from tree2xl.workbook.constants import MODEL
from tree2xl.workbook.contents import Contents
from tree2xl.workbook.grid import Sheet, width_for
from tree2xl.workbook.layout import SETTINGS

MODEL_PURPOSE = "Constants of the model: its base margin, classes, category labels and preprocessing. Do not edit."
SETTINGS_PURPOSE = "How this workbook was made. 'tree2xl verify' reads it. Do not edit."
_SETTING_CHARACTERS = 16_000


def build_model(contents: Contents) -> Sheet:
    constants = contents.layout.constants
    sheet = Sheet(MODEL, MODEL_PURPOSE, frozen="A2")
    names, values, codes = zip(*constants.rows)
    sheet.header(1, 1, "Constant", width_for(names, 24, 60))
    sheet.header(
        1, 2, "Value", width_for([value for name, value in zip(names, values) if name != "Look-up key"], 22, 60)
    )
    sheet.header(1, 3, "Code")
    sections = set(constants.sections)
    sheet.down(2, 1, names, [styles.SECTION if place in sections else styles.PLAIN for place in range(len(names))])
    sheet.down(2, 2, values, styles.Style(align="left"), audited=True)
    sheet.down(2, 3, codes, styles.CENTRED, audited=True)
    sheet.heights.update({place + 2: 24 for place in sections})
    return sheet


def build_settings(contents: Contents) -> Sheet:
    sheet = Sheet(SETTINGS, SETTINGS_PURPOSE, frozen="A2")
    sheet.header(1, 1, "Setting", 20)
    sheet.header(1, 2, "Value, in JSON", 100)
    for row, (name, text) in enumerate(contents.plan.entries().items(), 2):
        sheet.put(row, 1, name)
        # A long value goes on in the next cells.
        for column, start in enumerate(range(0, len(text), _SETTING_CHARACTERS), 2):
            sheet.put(row, column, text[start : start + _SETTING_CHARACTERS])
    return sheet
