case: {source: source.csv, target: log.csv, discount: 0.9, initial: {working: 1}}
methods: [pooled, vanilla]
seeds: 2
vary: {discount: [0.5, 0.9]}
figures: []
