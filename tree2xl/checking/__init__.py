"""Whether a saved workbook is its model."""
