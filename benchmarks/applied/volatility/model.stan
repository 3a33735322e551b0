// Non-centred, since one return says little about its variance.
data {
  int N;
  vector[N] change;
}
transformed data {
  vector[N] squares = square(change);
}
parameters {
  real mu;
  real<lower=-1, upper=1> phi;
  real<lower=0> sigma;
  vector[N] z;
}
transformed parameters {
  vector[N] h;
  {
    vector[N] path;
    path[1] = z[1] / sqrt(1 - square(phi));
    for (t in 2:N) path[t] = fma(phi, path[t - 1], z[t]);
    h = mu + sigma * path;
  }
}
model {
  mu ~ normal(0, 5);
  sigma ~ std_normal();
  z ~ std_normal();
  target += -0.5 * (sum(h) + dot_product(squares, exp(-h)));
}
