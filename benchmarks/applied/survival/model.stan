// QR. A censored Weibull likelihood is a Poisson regression of the deaths on the predictors and
// log time, times the shape for each death, so one _glm call covers every patient.
data {
  int N, K;
  matrix[N, K] Q;
  matrix[K, K] to_b;
  vector[K] centre;
  vector[N] months;
  array[N] int died;
}
transformed data {
  matrix[N, K + 1] X = append_col(Q, log(months));
  int deaths = sum(died);
}
parameters {
  real level;
  vector[K] theta;
  real<lower=0> shape;
}
transformed parameters {
  vector[K] b = to_b * theta;
  real intercept = level - dot_product(centre, b);
}
model {
  intercept ~ normal(0, 5);
  b ~ std_normal();
  shape ~ gamma(2, 1);
  died ~ poisson_log_glm(X, -shape * level, append_row(-shape * theta, shape));
  target += deaths * log(shape);
}
