# A point robot in the plane, with goals on a semicircle.
#   ibe-opt meta cases/meta/point_robot.yml --out plane
tasks: {family: point_robot, dimensions: 2, train: 16, test: 8}
discount: 0.9
methods: [no_transfer, relabel, drat]   # no_transfer is plain PEARL
seeds: 4
epochs: 20                              # 100 updates in each
