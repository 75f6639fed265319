"""The review queues: proposals and doubts that people judge one by one, with the scores and reasons in view."""
