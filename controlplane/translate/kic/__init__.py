"""`--matching=kic`: the matches, order, grouping and names of Kong Ingress Controller 3.5.

Backends, plugins and what is closed are decided as in the default mode.
"""
