# Hoppers whose mass, inertia, damping and friction vary. Needs the extra `mujoco`.
# Each run takes about ten minutes on one core.
#   ibe-opt meta cases/meta/hopper.yml --out hopper
tasks: {family: hopper, train: 16, test: 16}   # or walker
discount: 0.99
methods: [no_transfer, drat]
seeds: 1
epochs: 170
adaptation_episodes: 10
training:
  updates: 1000
  own_steps: 16
  segment_steps: 8
  context_steps: 32
  hidden: [128, 128]
  learning_rate: 5e-4
  temperature: 0.2
  kl_weight: 0.1
  target_rate: 0.01
