"""What the writer of a workbook and its checker must agree on: the names, the manifest and the seal."""
