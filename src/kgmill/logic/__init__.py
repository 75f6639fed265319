"""What follows from a graph by logic: the traits of its relations, implied facts and constraints."""
