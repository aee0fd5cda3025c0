"""What tests share: the sandbox, builders of objects, and data that releases stored."""
