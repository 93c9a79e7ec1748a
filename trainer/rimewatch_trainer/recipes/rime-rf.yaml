description: RIME-RF. Min-max scaling, the top 15 features by ANOVA, SMOTE, and a Random Forest tuned by RIME.
prepare:
  scale: minmax
  balance: smote
select:
  method: anova
  keep: 15
  prepare: {scale: minmax}  # SMOTE comes after the selection
model:
  kind: forest
tune:
  method: rime
  evaluations: 20  # the paper has 1,530, with a population of 30
  population: 4
folds: 3  # the paper has 5
search_rows: 1500
