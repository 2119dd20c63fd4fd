# Who should have the drug, by what a QALY is worth?
#   ibe-opt experiment cases/experiments/price.yml --out results/price
title: The worth of a QALY
case: ../health/case.yml
vary:
  objective.qaly: [5000, 10000, 15000, 20000, 30000]
methods: [case]
holdout: 0       # with one seed, this skips the comparison of methods on splits of the log
seeds: 1
