# What each further unit of budget buys, and where the policy changes.
#   ibe-opt experiment cases/experiments/budget.yml --out results/budget
title: The bridges' budget
case: ../maintenance/case.yml
vary:
  limits.spend.at_most: [6000, 8000, 10000, 12000, 14000]
methods: [case]
holdout: 0       # with one seed, this skips the comparison of methods on splits of the log
seeds: 1
