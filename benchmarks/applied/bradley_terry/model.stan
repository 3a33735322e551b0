// Centred, since each team plays often. Games pool by pair, and wins by team. The games say nothing
// of the mean strength, so only contrasts are sampled, and the mean is drawn afterwards.
data {
  int N, T, home_wins;
  array[N] int home, away;
  vector[N] played;
  vector[T] surplus;  // wins at home less defeats away
}
parameters {
  real advantage;
  real<lower=0> spread;
  sum_to_zero_vector[T] contrast;
}
model {
  advantage ~ std_normal();
  spread ~ std_normal();
  contrast ~ normal(0, spread);
  target += log(spread);  // the contrasts have T - 1 dimensions
  vector[T] at_home = advantage + contrast;
  target += home_wins * advantage + dot_product(surplus, contrast);
  target += -dot_product(played, log1p_exp(at_home[home] - contrast[away]));
}
generated quantities {
  vector[T] strength = contrast + normal_rng(0, spread / sqrt(T));
}
