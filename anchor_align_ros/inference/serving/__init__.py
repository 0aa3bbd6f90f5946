"""A policy on one machine, and its robot on another."""
