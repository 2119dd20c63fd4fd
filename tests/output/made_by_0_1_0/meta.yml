tasks: {family: grid, train: 2, test: 1}
discount: 0.95
methods: [relabel, planning]
epochs: 2
seeds: 2
adaptation_episodes: 2
