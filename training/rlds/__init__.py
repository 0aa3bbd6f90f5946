"""RLDS as TFDS stores it, without TensorFlow."""
