# Bodies with networks of the paper's size, which take days a run. Needs the extra `mujoco`.
# These settings have never been run to the end; hopper.yml and ant.yml have. To see it run:
#   ibe-opt meta cases/meta/locomotion.yml --out ant --set epochs=1 --set seeds=1 --set training.updates=10
tasks:
  family: ant       # or hopper, walker, humanoid
  train: 16
  test: 8
  horizon: 200
discount: 0.99
methods: [no_transfer, relabel, drat]
seeds: 4
epochs: 200
training:
  updates: 2000
  own_steps: 128
  transferred_segments: 6
  context_steps: 100
  hidden: [300, 300, 300]
  latent: 5
  learning_rate: 3e-4
  temperature: 0.2
  target_rate: 0.005
  dynamics_hidden: [500, 500]     # the paper's
  dynamics_learning_rate: 1e-3    # the paper's
  dynamics_updates: 200
