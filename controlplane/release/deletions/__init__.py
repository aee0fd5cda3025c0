"""Reports a sharp fall in the routes that a fleet serves and, when asked to, holds it back."""
