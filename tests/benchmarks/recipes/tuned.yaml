description: A small XGBoost over ROSE-BOX's ranges, cheap enough to race every tuner many times.
prepare: {balance: weights}
select: {method: all, keep: 15}
model:
  kind: xgboost
  params: {n_estimators: 20, max_bin: 64}
tune: {population: 4}
folds: 2
search_rows: 1000
