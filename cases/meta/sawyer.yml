# A Sawyer arm pushes a puck to a hidden goal. Needs the extra `metaworld`.
# These settings are untuned, and random moves almost never earn its sparse reward. To see it run:
#   ibe-opt meta cases/meta/sawyer.yml --out sawyer --set epochs=2
tasks: {family: sawyer, train: 8, test: 4, horizon: 150}
discount: 0.98
methods: [no_transfer, drat]
seeds: 1
epochs: 200
training: {updates: 500, learning_rate: 1e-3, temperature: 0.02}
