# A point robot in space, with goals in the paper's box.
#   ibe-opt meta cases/meta/point_robot_space.yml --out space
tasks: {family: point_robot, dimensions: 3, train: 16, test: 8}
discount: 0.9
methods: [no_transfer, relabel, drat]   # no_transfer is plain PEARL
seeds: 4
epochs: 20                              # 100 updates in each
