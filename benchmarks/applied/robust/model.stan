// QR. The map to b is linear, so the priors need no Jacobian. The likelihood is written out,
// which is faster than student_t.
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
  real width = sigma * sqrt(nu);
  vector[N] residual = (y - level - Q * theta) * inv(width);
  target += N * (lgamma((nu + 1) / 2) - lgamma(nu / 2) - log(width));
  target += -(nu + 1) / 2 * sum(log1p(square(residual)));
}
