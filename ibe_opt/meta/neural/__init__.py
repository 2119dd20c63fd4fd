"""PEARL with soft actor-critic, and the transfer methods on top of it."""
