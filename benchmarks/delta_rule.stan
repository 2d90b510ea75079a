// q-learning with puzzlebox's default group model and priors, for rewards of 0 and 1, non-centred.
data {
  int<lower=1> subjects;
  int<lower=1> trials;
  array[subjects, trials] int<lower=0, upper=1> choice;
  array[subjects, trials] real reward;
}
parameters {
  vector[2] centre;
  vector<lower=0>[2] spread;
  cholesky_factor_corr[2] root;
  matrix[subjects, 2] deviation;
}
transformed parameters {
  vector[subjects] learning_rate = inv_logit(centre[1] + spread[1] * (deviation * root[1]'));
  vector[subjects] inverse_temperature = exp(centre[2] + spread[2] * (deviation * root[2]'));
}
model {
  centre ~ normal([logit(0.3), log(4)]', 1.5);
  spread ~ normal(0, 1);
  root ~ lkj_corr_cholesky(2);
  to_vector(deviation) ~ std_normal();
  for (s in 1 : subjects) {
    array[2] real value = {0, 0};
    vector[trials] advantage;
    for (t in 1 : trials) {
      int taken = choice[s, t] + 1;
      advantage[t] = value[2] - value[1];
      value[taken] += learning_rate[s] * (reward[s, t] - value[taken]);
    }
    choice[s] ~ bernoulli_logit(inverse_temperature[s] * advantage);
  }
}
generated quantities {
  real correlation = root[2, 1];
}
