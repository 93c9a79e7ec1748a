description: ROSE-BOX. Forest ranking, XGBoost-assisted selection, SMOTE and Bayesian tuning.
prepare:
  balance: smote
select:
  method: forest
  patience: 5
  prepare: {}  # SMOTE comes after the selection
  model:
    kind: xgboost
    params: {n_estimators: 20, max_bin: 64}
model:
  kind: xgboost
tune:
  method: bayes
  evaluations: 20
  population: 2
folds: 3  # the paper has 5
search_rows: 3000
