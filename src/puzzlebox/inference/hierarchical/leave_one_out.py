"""PSIS-LOO with whole units left out. Single trials cannot be, since later ones are computed from them."""

import numpy as np

from puzzlebox.arrays import Floats
from puzzlebox.inference.hierarchical.gaussian import times
from puzzlebox.inference.hierarchical.importance import Proposal
from puzzlebox.inference.hierarchical.mcmc import Chains
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.optimize.objective import Posterior

_DRAWS, _PROPOSALS = 1000, 15
_MOST_NUMBERS = 50_000_000
_NUMBERS_AT_ONCE = 4_000_000


def leave_one_out(likelihood: Likelihood, chains: Chains, seed: int) -> tuple[Floats, Floats]:
    """Each unit's expected log density under the group that the others imply, and its Pareto k.

    For each draw of the group, the unit's own parameters are integrated out by importance sampling around their
    posterior given that draw, however narrow it is. The chain's own draw of them is one of the samples, which makes
    the reciprocal of the evidence, and so the weight that leaves the unit out, unbiased.
    """
    from arviz_stats.base import array_stats

    posterior, generator, approximation = Posterior(likelihood), np.random.default_rng(seed), chains.approximation
    drawn, evidence = chains.units_with_priors(min(_DRAWS, max(100, _MOST_NUMBERS // approximation.precision.size))), []
    at_once = max(1, _NUMBERS_AT_ONCE // (_PROPOSALS * approximation.precision.size))
    for first in range(0, len(drawn[0]), at_once):
        points, means, prior = (array[first : first + at_once] for array in drawn)
        precision = approximation.precision + prior
        roots = np.linalg.inv(np.linalg.cholesky(precision)).mT
        proposal = Proposal(
            times(roots @ roots.mT, approximation.linear + times(prior, means)), roots, np.arange(points.shape[1])
        )
        tried = np.concatenate([points[None], proposal.draw(generator, _PROPOSALS)])
        log_weights = proposal.log_weights(posterior, tried, means, prior)
        evidence.append(np.logaddexp.reduce(log_weights, axis=0) - np.log(len(tried)))
    density, pareto_k, _ = array_stats.loo(np.concatenate(evidence).T[:, None])
    return density, pareto_k
