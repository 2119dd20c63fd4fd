"""What a model is made of, below the readers that make one: labels, rewards, and the checks on them."""
