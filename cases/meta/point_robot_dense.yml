# A point robot in space that is paid minus its distance to the goal.
#   ibe-opt meta cases/meta/point_robot_dense.yml --out dense
tasks: {family: point_robot, dimensions: 3, reward: dense, train: 16, test: 8}
discount: 0.9
methods: [no_transfer, relabel, drat]
seeds: 4
epochs: 30
training: {kl_weight: 0.0003, temperature: 0.01}   # goals differ less in return than under the sparse reward
