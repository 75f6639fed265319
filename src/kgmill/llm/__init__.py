"""A large language model's opinion of candidates and suspects. It orders and filters them, and certifies nothing."""
