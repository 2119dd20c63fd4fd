# Grids whose steering differs much, so that one task's moves mislead another.
#   ibe-opt meta cases/meta/steering.yml --out steering
tasks: {family: grid, steering: 0.3}
discount: 0.95
methods: [no_transfer, relabel, weighted, drat, centred, planning]
seeds: 10
epochs: 60
