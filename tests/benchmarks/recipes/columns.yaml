description: One side of the control for image encodings. The three differ only in `image`.
prepare: {image: none, balance: weights}
model:
  kind: xgboost
  params: {n_estimators: 40, learning_rate: 0.25, subsample: 0.8, colsample_bytree: 0.8, max_bin: 64}
