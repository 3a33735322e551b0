// The curve f is integrated out, and is not drawn back.
data {
  int N;
  array[N] real x;
  vector[N] y;
}
transformed data {
  vector[N] zeros = zeros_vector(N);
}
parameters {
  real<lower=0> length, amplitude, sigma;
}
model {
  length ~ inv_gamma(5, 5);
  amplitude ~ normal(0, 2);
  sigma ~ std_normal();
  real noise = square(sigma) + 1e-10 * square(amplitude);  // with the jitter of gp.exp_quad
  matrix[N, N] L = cholesky_decompose(add_diag(gp_exp_quad_cov(x, amplitude, length), noise));
  y ~ multi_normal_cholesky(zeros, L);
}
