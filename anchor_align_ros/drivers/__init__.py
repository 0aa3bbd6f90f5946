"""Our logic for each way to move an arm, over a thin transport that a twin can replace."""
