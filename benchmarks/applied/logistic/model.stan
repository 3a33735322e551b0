// QR. The map to b is linear, so the priors need no Jacobian.
data {
  int N, K;
  matrix[N, K] Q;
  matrix[K, K] to_b;
  vector[K] centre;
  array[N] int y;
}
parameters {
  real level;
  vector[K] theta;
}
transformed parameters {
  vector[K] b = to_b * theta;
  real intercept = level - dot_product(centre, b);
}
model {
  intercept ~ normal(0, 5);
  b ~ std_normal();
  y ~ bernoulli_logit_glm(Q, level, theta);
}
