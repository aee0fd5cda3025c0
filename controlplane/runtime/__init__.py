"""The loop that joins the store, translation, fleets and status."""
