// Centred, since each school has many pupils. The bivariate normal is a marginal times a
// conditional, which vectorises over schools. `female` is centred; the shift needs no Jacobian.
data {
  int N, J;
  array[N] int school;
  vector[N] status, female, score;
}
transformed data {
  real centre = mean(female);
  matrix[N, 1] X = to_matrix(female - centre);
}
parameters {
  real mean_level, mean_slope, b_female;
  vector<lower=0>[2] tau;
  real<lower=-1, upper=1> rho;
  vector[J] level, slope;
  real<lower=0> sigma;
}
model {
  mean_level - centre * b_female ~ normal(0, 20);
  mean_slope ~ normal(0, 20);
  tau ~ normal(0, 5);
  target += log1m(square(rho));  // LKJ(2)
  b_female ~ normal(0, 5);
  sigma ~ normal(0, 10);
  level ~ normal(mean_level, tau[1]);
  slope ~ normal(mean_slope + rho * tau[2] / tau[1] * (level - mean_level),
                 tau[2] * sqrt(1 - square(rho)));
  score ~ normal_id_glm(X, level[school] + slope[school] .* status, [b_female]', sigma);
}
generated quantities {
  vector[2] mu = [mean_level - centre * b_female, mean_slope]';
  matrix[J, 2] effect = append_col(level - centre * b_female, slope);
}
