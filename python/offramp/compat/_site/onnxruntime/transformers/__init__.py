"""Of these tools, only what inference needs. The real package, if installed, comes first."""
