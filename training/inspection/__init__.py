"""Describes and checks bags and datasets."""
