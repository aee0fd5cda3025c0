"""What each proxy may have of what was built: pins, staged rollouts, takeover and the shadow."""
