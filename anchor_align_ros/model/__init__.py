"""The network, and the checkpoint files that hold it."""
