description: Backward elimination to at most 20 features, then the smallest XGBoost that holds the untuned one's quality.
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
    params: {n_estimators: 12, learning_rate: 0.6, max_delta_step: 2, colsample_bynode: 0.3, max_bin: 128}
model:
  kind: xgboost
  # Offering each split few features makes a class of a dozen rows rest on several of them, not on one accident.
  params: {n_estimators: 50, max_depth: 6, learning_rate: 0.3, colsample_bynode: 0.3}
tune:
  method: bayes
  objective: edge
  evaluations: 30
  population: 5
  search_rows: 40000  # false positives are a few rows in a thousand, and a thin sample has none to count
  space:
    n_estimators: [12]  # the most; how many are needed is read off each fit
    learning_rate: {low: 0.4, high: 1.5, log: true}
    max_delta_step: {low: 0.7, high: 6.0, log: true}
    max_depth: {low: 3, high: 10}
    gamma: {low: 0.1, high: 30.0, log: true}
    min_child_weight: {low: 0.03, high: 10.0, log: true}
    colsample_bynode: {low: 0.15, high: 1.0}
    strength: {low: 0.0, high: 1.0}
    benign_weight: {low: 1.0, high: 30.0, log: true}
folds: 2
search_rows: 5000
