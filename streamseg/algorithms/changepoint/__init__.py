"""A semi-Markov change-point model, which splits a sequence into segments and groups them by activity."""
