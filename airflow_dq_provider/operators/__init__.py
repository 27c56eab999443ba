"""Tasks that check data, and the group that orders them."""
