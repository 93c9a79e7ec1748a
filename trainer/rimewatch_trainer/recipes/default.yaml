description: Backward elimination to at most 20 features, equal weight for every class, and XGBoost tuned by TPE.
prepare:
  balance: weights
select:
  method: eliminate
  keep: 20
  step: 2
  evaluations: 3  # below 16 features, the score follows the luck of the rarest classes while false positives rise
  tolerance: 0.001
  model:
    kind: xgboost
    params: {n_estimators: 30, colsample_bynode: 0.3}
model:
  kind: xgboost
  # Offering each split few features makes a class of a dozen rows rest on several of them, not on one accident.
  params: {n_estimators: 50, max_depth: 6, learning_rate: 0.3, colsample_bynode: 0.3}
tune:
  method: bayes
  evaluations: 12
  population: 2
  space:
    learning_rate: {low: 0.15, high: 0.5, log: true}
    max_depth: {low: 4, high: 8}
    min_child_weight: {low: 0.5, high: 20.0, log: true}
    colsample_bynode: {low: 0.1, high: 0.5}
search_rows: 5000
