"""Past revisions of the routing objects, in memory and optionally in Redis."""
