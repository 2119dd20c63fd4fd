case: {source: source.csv, truth: truth.csv, discount: 0.9, initial: {working: 1}}
methods: [pooled, total_variation, {fqi: {seeds: 1}}]
samples: [2, 20]
seeds: 2
figures: [regret]
