"""The gate on what changed since the last pass: the difference, the slices that look wrong, and their labels."""
