"""From users' rows, in whatever form they have them, to a model's raw inputs."""
