"""From the IR to a saved workbook."""
