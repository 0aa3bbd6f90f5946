"""What runs inside a simulator's own environment. It needs only Python 3.8 and NumPy, and nothing else of ours."""
