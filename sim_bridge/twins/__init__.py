"""MuJoCo arms that stand in for the vendors' transports, with their units, modes, lag and errors."""
