"""Routes that have KIC's form, as the Kong routes that KIC would make of them."""
