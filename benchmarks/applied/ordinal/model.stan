// QR, with the cutpoints measured from the mean score. Both maps are linear.
data {
  int N, K, C;
  matrix[N, K] Q;
  matrix[K, K] to_b;
  vector[K] centre;
  array[N] int rating;
}
parameters {
  vector[K] theta;
  ordered[C] centred_cut;
}
transformed parameters {
  vector[K] b = to_b * theta;
  vector[C] cut = centred_cut + dot_product(centre, b);
}
model {
  b ~ normal(0, 2.5);
  cut ~ normal(0, 5);
  rating ~ ordered_logistic_glm(Q, theta, centred_cut);
}
