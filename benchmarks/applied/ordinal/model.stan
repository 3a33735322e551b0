// QR, with the cutpoints measured from the mean score. Both maps are linear.
// As sigmoid(a) - sigmoid(b) = sigmoid(a) sigmoid(-b) (1 - exp(b - a)), an answer is one Bernoulli
// trial at each of its cutpoints, and bernoulli_logit_glm is faster than ordered_logistic_glm.
data {
  int N, K, C;
  matrix[N, K] Q;
  matrix[K, K] to_b;
  vector[K] centre;
  array[N] int rating;
}
transformed data {
  vector[C + 1] answers = zeros_vector(C + 1);
  int M = 0;
  for (n in 1:N) {
    answers[rating[n]] += 1;
    M += (rating[n] > 1) + (rating[n] <= C);
  }
  matrix[M, K + C] X = rep_matrix(0, M, K + C);
  array[M] int above;
  int m = 0;
  for (n in 1:N) {
    for (c in max(1, rating[n] - 1):min(C, rating[n])) {
      m += 1;
      X[m, 1:K] = Q[n];
      X[m, K + c] = -1;
      above[m] = rating[n] > c;
    }
  }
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
  above ~ bernoulli_logit_glm(X, 0, append_row(theta, centred_cut));
  target += dot_product(answers[2:C], log1m_exp(centred_cut[1:C - 1] - centred_cut[2:C]));
}
