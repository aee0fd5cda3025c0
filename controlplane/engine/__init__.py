"""The loop from changes in the store to configs and status, and the parts that it joins."""
