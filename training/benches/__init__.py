"""Speed, beside a plain way of doing the same."""
