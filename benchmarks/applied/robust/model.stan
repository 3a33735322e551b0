// QR. The map to b is linear, so the priors need no Jacobian.
data {
  int N, K;
  matrix[N, K] Q;
  matrix[K, K] to_b;
  vector[K] centre;
  vector[N] y;
}
parameters {
  real level;
  vector[K] theta;
  real<lower=0> sigma, nu;
}
transformed parameters {
  vector[K] b = to_b * theta;
  real intercept = level - dot_product(centre, b);
}
model {
  intercept ~ normal(0, 10);
  b ~ normal(0, 2.5);
  sigma ~ normal(0, 5);
  nu ~ gamma(2, 0.1);
  y ~ student_t(nu, level + Q * theta, sigma);
}
