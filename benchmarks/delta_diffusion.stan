// q-learning+diffusion with puzzlebox's default group model, priors and outliers, for rewards of 0 and 1.
// It is centred: the times pin each subject down so well that the non-centred form takes the deepest trees.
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
  array[subjects] vector[4] linked;
}
model {
  centre ~ normal(prior_centre, prior_spread);
  spread ~ normal(0, prior_spread * 2 / 3);
  root ~ lkj_corr_cholesky(2);
  linked ~ multi_normal_cholesky(centre, diag_pre_multiply(spread, root));
  for (s in 1 : subjects) {
    real learning_rate = inv_logit(linked[s, 1]);
    real drift_scale = exp(linked[s, 2]);
    real boundary = 0.05 + exp(linked[s, 3]);
    real delay = exp(linked[s, 4]);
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
