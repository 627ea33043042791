"""LightGBM's model files and objects."""
