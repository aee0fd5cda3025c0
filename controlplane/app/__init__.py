"""One running replica: its settings, and the one assembly of its parts."""
