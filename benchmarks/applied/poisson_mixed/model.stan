// QR, and sites centred on the overall level. The years split into contrasts that sum to zero and
// their mean, which the level absorbs, so no ridge is left between the intercept and the effects.
data {
  int N, K, S, Y;
  matrix[N, K] Q;
  matrix[K, K] to_b;
  vector[K] centre;
  array[N] int site, year, birds;
  vector[N] hours;
}
transformed data {
  vector[N] log_hours = log(hours);
}
parameters {
  real level, year_mean_z;
  vector[K] theta;
  real<lower=0> sd_site, sd_year;
  vector[S] site_level;
  sum_to_zero_vector[Y] contrast;
}
transformed parameters {
  vector[K] b = to_b * theta;
  real year_mean = sd_year / sqrt(Y) * year_mean_z;
  real intercept = level - dot_product(centre, b) - year_mean;
}
model {
  intercept ~ normal(0, 5);
  b ~ std_normal();
  sd_site ~ std_normal();
  sd_year ~ std_normal();
  site_level ~ normal(level, sd_site);
  year_mean_z ~ std_normal();
  contrast ~ normal(0, sd_year);
  target += log(sd_year);  // the contrasts have Y - 1 dimensions
  birds ~ poisson_log_glm(Q, log_hours + site_level[site] + contrast[year], theta);
}
generated quantities {
  vector[S] by_site = site_level - level;
  vector[Y] by_year = contrast + year_mean;
}
