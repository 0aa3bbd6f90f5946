"""Datasets of several formats behind one episode interface."""
