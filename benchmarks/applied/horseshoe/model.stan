// Non-centred, with centred predictors.
data {
  int N, K;
  matrix[N, K] X;
  vector[K] centre;
  vector[N] y;
  real relevant;
}
transformed data {
  real tau_scale = relevant / (K - relevant) / sqrt(N);
}
parameters {
  real level;
  real<lower=0> sigma, tau, slab_var;
  vector<lower=0>[K] lambda;
  vector[K] z;
}
transformed parameters {
  vector[K] b = z .* inv_sqrt(inv_square(tau * lambda) + inv(slab_var));
  real intercept = level - dot_product(centre, b);
}
model {
  intercept ~ normal(0, 5);
  sigma ~ normal(0, 2);
  tau ~ cauchy(0, tau_scale * sigma);
  slab_var ~ inv_gamma(2, 8);
  lambda ~ cauchy(0, 1);
  z ~ std_normal();
  y ~ normal_id_glm(X, level, b, sigma);
}
