"""What each object's status should be, and the writer that sends the differences."""
