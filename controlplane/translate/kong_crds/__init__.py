"""Kong's own kinds: plugins, consumers, credentials, vaults and policies."""
