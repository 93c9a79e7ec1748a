description: Multi-IDS. Each flow becomes a 16x16 image, and VNS picks the pixels that XGBoost reads.
prepare:
  image: tab2img
  balance: oversample
pixels:
  method: vns
  evaluations: 30
  sparsity: 0.01
  cost: 0.01
  prepare: {image: tab2img, balance: weights}  # the same balance as copies give, from fewer rows
  model:
    kind: xgboost
    # The paper searches with 60 rounds at a rate of 0.1.
    params: {n_estimators: 15, learning_rate: 0.4, max_depth: 6, subsample: 0.8, colsample_bytree: 0.8, max_bin: 32}
model:
  kind: xgboost
  params: {n_estimators: 100, learning_rate: 0.1, max_depth: 6, subsample: 0.8, colsample_bytree: 0.8}
search_rows: 2000
