"""From bags and other datasets to RLDS."""
