# Which of a clinic's patients should have a new drug, from a trial's model and the clinic's own registry.
# The data are generated, by generate.py, and describe no real disease, drug or patient.
#   ibe-opt solve cases/health/case.yml --out results
#   ibe-opt compare cases/health/case.yml --policy baseline --policy best --policy all:drug --ratio cost/qaly
#   ibe-opt forecast cases/health/case.yml
source: trial.csv
target:
  panel: registry.csv
  columns: {id: patient, time: date}
  step: 1y
outcomes: values.csv
objective: {qaly: 20000, cost: -1}    # net benefit, at 20,000 a QALY
discount_rate: 3.5%
horizon: 25
terminal: [dead]
initial: {mild: 0.6, moderate: 0.4}
baseline: all:usual
side_information:
  - one_way: {order: [mild, moderate, severe, dead]}    # nobody recovers
