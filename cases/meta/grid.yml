# Twelve 7×7 grids, each with its own goal, slip, stall and wind.
#   ibe-opt meta cases/meta/grid.yml --out grid
tasks:
  family: grid
  train: 12
  test: 9           # unseen dynamics, for adaptation
  spread: 3         # each parameter is scaled by A^x, with x from -3 to 3
  horizon: 15
discount: 0.95
methods: [no_transfer, relabel, drat, planning]
seeds: 10
epochs: 60          # one new episode a task in each
