"""The journal: its database, its events in one order, and their retention."""
