description: SGB-IDS. Z-score capping, SMOTE, VMF selection, and LightGBM tuned by a particle swarm.
prepare:
  cap_z: 3
  balance: smote
select:
  method: vmf
  keep: 10
model:
  kind: lightgbm
tune:
  method: pso
  evaluations: 20
  population: 5
search_rows: 2000
