{source: source.csv, target: log.csv, discount: 0.9, initial: {working: 1}}
