"""What drives a model and how, computed from the IR."""
