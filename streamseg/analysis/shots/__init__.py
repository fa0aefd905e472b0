"""Shot boundary detection: features, a causal network, a decision stage and a corruption filter."""
