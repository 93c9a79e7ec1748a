description: Backward elimination to at most 20 features, partly balanced class weights, and a tuned XGBoost.
prepare:
  balance: weights
  strength: 0.5
select:
  method: eliminate
  keep: 20
  evaluations: 1
model:
  kind: xgboost
