"""Finding pairs of entities that are one thing under two ids."""
