// hybrid with puzzlebox's default group model and priors, for rewards of 0 and 1, non-centred.
data {
  int<lower=1> subjects;
  int<lower=1> trials;
  array[subjects, trials] int<lower=1, upper=2> choice1, state2, choice2;
  array[subjects, trials] real reward;
}
parameters {
  vector[5] centre;
  vector<lower=0>[5] spread;
  cholesky_factor_corr[5] root;
  matrix[subjects, 5] deviation;
}
transformed parameters {
  vector[subjects] learning_rate = inv_logit(centre[1] + spread[1] * (deviation * root[1]'));
  vector[subjects] inverse_temperature = exp(centre[2] + spread[2] * (deviation * root[2]'));
  vector[subjects] trace_decay = inv_logit(centre[3] + spread[3] * (deviation * root[3]'));
  vector[subjects] model_based_weight = inv_logit(centre[4] + spread[4] * (deviation * root[4]'));
  vector[subjects] stickiness = centre[5] + spread[5] * (deviation * root[5]');
}
model {
  centre ~ normal([logit(0.3), log(4), 0, 0, 0]', 1.5);
  spread ~ normal(0, 1);
  root ~ lkj_corr_cholesky(2);
  to_vector(deviation) ~ std_normal();
  for (s in 1 : subjects) {
    array[2] real first = {0, 0};
    array[2, 2] real second = {{0, 0}, {0, 0}};
    vector[trials] planned, learned, repeats, at_second;
    int evidence = 0;
    for (t in 1 : trials) {
      int a = choice1[s, t], state = state2[s, t], b = choice2[s, t];
      real error = reward[s, t] - second[state, b];
      real sign = 0.4 * ((evidence > 0) - (evidence < 0));
      planned[t] = sign * (fmax(second[a, 1], second[a, 2]) - fmax(second[3 - a, 1], second[3 - a, 2]));
      learned[t] = first[a] - first[3 - a];
      repeats[t] = t == 1 ? 0 : a == choice1[s, t - 1] ? 1 : -1;
      at_second[t] = second[state, b] - second[state, 3 - b];
      first[a] += learning_rate[s] * (second[state, b] - first[a] + trace_decay[s] * error);
      second[state, b] += learning_rate[s] * error;
      evidence += a == state ? 1 : -1;
    }
    real planning = inverse_temperature[s] * model_based_weight[s];
    1 ~ bernoulli_logit(planning * planned + (inverse_temperature[s] - planning) * learned + stickiness[s] * repeats);
    1 ~ bernoulli_logit(inverse_temperature[s] * at_second);
  }
}
generated quantities {
  real correlation = root[2, 1];
}
