case: {source: survival.csv, target: survival_log.csv, costs: survival_costs.csv, terminal: [dead], discount: 0.05}
seeds: 2
figures: []
