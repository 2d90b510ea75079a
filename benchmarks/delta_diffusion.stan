// q-learning+diffusion with puzzlebox's default group model, priors and outliers, for rewards of 0 and 1, non-centred.
data {
  int<lower=1> subjects;
  int<lower=1> trials;
  array[subjects, trials] int<lower=0, upper=1> choice;
  array[subjects, trials] real reward;
  array[subjects, trials] real rt;
  vector[4] prior_centre;
  vector[4] prior_spread;
  real longest_time;
}
parameters {
  vector[4] centre;
  vector<lower=0>[4] spread;
  cholesky_factor_corr[4] root;
  matrix[4, subjects] deviation;
}
transformed parameters {
  matrix[4, subjects] linked = rep_matrix(centre, subjects) + diag_pre_multiply(spread, root) * deviation;
}
model {
  centre ~ normal(prior_centre, prior_spread);
  spread ~ normal(0, prior_spread * 2 / 3);
  root ~ lkj_corr_cholesky(2);
  to_vector(deviation) ~ std_normal();
  for (s in 1 : subjects) {
    real learning_rate = inv_logit(linked[1, s]);
    real drift_scale = exp(linked[2, s]);
    real boundary = 0.05 + exp(linked[3, s]);
    real delay = exp(linked[4, s]);
    array[2] real value = {0, 0};
    for (t in 1 : trials) {
      int taken = choice[s, t] + 1;
      real stray = log(0.375 / longest_time) + 4 * fmin(log(longest_time / rt[s, t]), 0);
      if (rt[s, t] > delay + 1e-3) {
        real drift = drift_scale * (value[taken] - value[3 - taken]);
        target += log_mix(0.02, stray, wiener_lpdf(rt[s, t] | boundary, delay, 0.5, drift));
      } else {
        target += log(0.02) + stray;
      }
      value[taken] += learning_rate * (reward[s, t] - value[taken]);
    }
  }
}
