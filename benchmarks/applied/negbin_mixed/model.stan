// QR, and non-centred clinics, since each has few patients; the level absorbs their mean. Unlike
// neg_binomial_2_log_glm, the likelihood tabulates the counts, and so needs no lgamma for each row.
data {
  int N, K, J;
  matrix[N, K] Q;
  matrix[K, K] to_b;
  vector[K] centre;
  array[N] int clinic, visits;
}
transformed data {
  vector[N] y = to_vector(visits);
  int M = max(visits);
  vector[M] steps = linspaced_vector(M, 0, M - 1);
  vector[M] above = zeros_vector(M);  // how many counts exceed each step
  for (n in 1:N) above[1:visits[n]] += ones_vector(visits[n]);
}
parameters {
  real level, mean_z;
  vector[K] theta;
  real<lower=0> sd_clinic, phi;
  sum_to_zero_vector[J] z;
}
transformed parameters {
  vector[K] b = to_b * theta;
  real clinic_mean = sd_clinic / sqrt(J) * mean_z;
  real intercept = level - dot_product(centre, b) - clinic_mean;
}
model {
  intercept ~ normal(0, 5);
  b ~ std_normal();
  sd_clinic ~ std_normal();
  phi ~ gamma(2, 0.1);
  mean_z ~ std_normal();
  z ~ std_normal();
  vector[J] clinic_level = level - log(phi) + sd_clinic * z;
  vector[N] log_odds = Q * theta + clinic_level[clinic];
  vector[N] log_total = log1p_exp(log_odds);
  target += dot_product(y, log_odds) - dot_product(y, log_total) - phi * sum(log_total);
  target += dot_product(above, log(phi + steps));  // the sum of lgamma(y + phi) - lgamma(phi)
}
generated quantities {
  vector[J] by_clinic = sd_clinic * z + clinic_mean;
}
