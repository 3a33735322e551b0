// The clusters are summed out. A normal log density is linear in a point's six monomials, so one
// matrix product gives it for every point and cluster.
data {
  int N, K;
  matrix[N, 2] position;
}
transformed data {
  matrix[N, 6] monomials = append_col(append_col(ones_vector(N), position),
                                      append_col(square(position), position[:, 1] .* position[:, 2]));
  vector[K] ones = ones_vector(K);
}
parameters {
  simplex[K] weight;
  ordered[K] east;
  vector[K] north;
  matrix<lower=0>[K, 2] spread;
  vector<lower=-1, upper=1>[K] rho;
}
model {
  weight ~ dirichlet(2 * ones);
  east ~ normal(0, 5);
  north ~ normal(0, 5);
  to_vector(spread) ~ lognormal(0, 1);
  target += sum(log1m(square(rho)));  // LKJ(2)
  matrix[6, K] coefficients;
  for (k in 1:K) {
    real area = spread[k, 1] * spread[k, 2], rest = 1 - square(rho[k]);
    // The precision matrix, and its product with the mean.
    real xx = inv(rest * square(spread[k, 1])), yy = inv(rest * square(spread[k, 2]));
    real xy = -rho[k] / (rest * area);
    real x = xx * east[k] + xy * north[k], y = xy * east[k] + yy * north[k];
    real height = log(weight[k] / area) - 0.5 * (log(rest) + x * east[k] + y * north[k]);
    coefficients[:, k] = [height, x, y, -0.5 * xx, -0.5 * yy, -xy]';
  }
  target += sum(log(exp(monomials * coefficients) * ones));
}
