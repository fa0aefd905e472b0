"""Opening containers and reading their packets."""
