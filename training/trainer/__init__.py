"""The trainer: from a recipe and datasets to checkpoints."""
