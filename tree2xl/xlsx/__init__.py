"""Reading and writing xlsx files. Nothing here knows of models."""
