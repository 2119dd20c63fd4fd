# Ants whose bodies vary, each with a hidden goal on a semicircle. Needs the extra `mujoco`.
# Each run takes about ten minutes on one core.
#   ibe-opt meta cases/meta/ant.yml --out ant
tasks: {family: ant, train: 8, test: 16}   # or humanoid
discount: 0.97
methods: [no_transfer, drat]
seeds: 1
epochs: 170
adaptation_episodes: 10
training:
  updates: 1000
  tasks_per_update: 4
  own_steps: 32
  transferred_segments: 4
  segment_steps: 8
  hidden: [128, 128]
  learning_rate: 5e-4
  temperature: 0.1
  target_rate: 0.01
