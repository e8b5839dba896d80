"""The records that nodes exchange, their JSON encoding, and the journal."""
