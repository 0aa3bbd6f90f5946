"""`anchor-align diagnose`: whether a policy says what it does, keeps what it knew, and listens."""
