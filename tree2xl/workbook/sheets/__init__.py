"""One module for each kind of sheet."""
