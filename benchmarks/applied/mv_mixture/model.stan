// The clusters are summed out. A normal log density is linear in a point's six monomials, so one
// matrix product gives it for every point and cluster.
data {
  int N, K;
  matrix[N, 2] position;
}
transformed data {
  matrix[N, 6] monomials = append_col(
    append_col(ones_vector(N), position),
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
  vector[K] wide = spread[:, 1], tall = spread[:, 2], rest = 1 - square(rho);
  wide ~ lognormal(0, 1);
  tall ~ lognormal(0, 1);
  target += sum(log(rest));  // LKJ(2)
  // The precision matrices, and their products with the means.
  vector[K] xx = inv(rest .* square(wide)), yy = inv(rest .* square(tall));
  vector[K] xy = -rho .* inv(rest .* wide .* tall);
  vector[K] x = xx .* east + xy .* north, y = xy .* east + yy .* north;
  matrix[6, K] coefficients;
  coefficients[1] = (log(weight) - log(wide .* tall) - 0.5 * (log(rest) + x .* east + y .* north))';
  coefficients[2] = x';
  coefficients[3] = y';
  coefficients[4] = -0.5 * xx';
  coefficients[5] = -0.5 * yy';
  coefficients[6] = -xy';
  target += sum(log(exp(monomials * coefficients) * ones));
}
