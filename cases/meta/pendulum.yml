# Any Gymnasium environment makes a family. Here gravity and mass vary.
# These settings are untuned.
#   ibe-opt meta cases/meta/pendulum.yml --out pendulum
tasks:
  family: gymnasium
  id: Pendulum-v1
  scale_kwargs:
    g: {value: 10, base: 1.5, spread: 1}
  scale_attributes:
    m: {base: 1.5, spread: 1}
  train: 8
  test: 4
  horizon: 200
discount: 0.98
methods: [no_transfer, drat]
seeds: 2
epochs: 30
training: {temperature: 0.2, updates: 200}
