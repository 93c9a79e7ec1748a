description: Bird-inspired selection. SBOA with a taper transfer, judged by 5-NN, and then a Random Forest.
select:
  method: sboa
  transfer: t1
  sparsity: 0.01
  evaluations: 400  # the paper has 4,020, with a population of 20
  population: 10
  prepare: {scale: log}  # the paper leaves the neighbours' features unscaled
  model:
    kind: knn
    params: {n_neighbors: 5}
model:
  kind: forest
  params: {n_estimators: 100}
folds: 3  # the paper has 10
search_rows: 2000
