"""From an observation to actions."""
