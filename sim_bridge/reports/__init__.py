"""From episodes to figures, tables and pages."""
