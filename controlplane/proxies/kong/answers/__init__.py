"""How Kong answers requests under a config, and which answers differ between two configs."""
