"""Ordering any queue of triples from the verdicts on some of them."""
