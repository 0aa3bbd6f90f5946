"""What a robot's cameras, state and actions mean."""
