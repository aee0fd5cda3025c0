"""The specs' order on Kong's traditional routers, which have an order of their own and ignore the scheme."""
