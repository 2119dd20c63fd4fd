# How a coastal county should spend its budget for bridges, from a national model and its own inspections.
# The data are generated, by generate.py, and describe no real bridge.
#   ibe-opt solve cases/maintenance/case.yml --out results
#   ibe-opt compare cases/maintenance/case.yml
#   ibe-opt forecast cases/maintenance/case.yml --steps 20
source: national.csv
target:
  panel: inspections.csv
  columns: {id: bridge, time: date}
  step: 1y
outcomes: values.csv
objective: open_days
limits:
  spend: {at_most: 8000, chance: 0.9}    # for each bridge and year, in the long run
average: true
initial: {good: 0.4, fair: 0.35, poor: 0.2, critical: 0.05}
baseline: practice.csv
