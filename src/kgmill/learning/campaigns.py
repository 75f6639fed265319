"""Which suspects are worth a look because they may uncover a campaign: a group of triples that went wrong together.

One import or one editor's habit spoils a whole relation, every use of one tail, or most of what is said of one head.
Such triples vouch for each other, so none looks doubtful, and reviewing the likeliest errors never reaches them. Here
each group either is a campaign or is not, and a review is worth the errors that it may lead to.
"""

import numpy as np
from scipy.special import expit, logit

from kgmill.learning.regression import Floats, Ints

CAMPAIGN_RATE = 0.5
"""The share of a campaign's triples that are wrong."""
CAMPAIGNS_PER_LEVEL, LIKELIEST_CAMPAIGN = 3, 0.3
"""So many campaigns are expected among the relations, among the tails and among the heads. Larger groups are likelier
to be one, up to this chance."""
HORIZON = 100
"""A campaign is worth at most the reviews that someone is likely to go on to."""
LEAST_CHANCE = 0.01


def worth_exploring(
    groups: Ints, chances: Floats, judged: Ints, wrong: Floats, expected: Floats, going_rate: float, count: int
) -> Ints:
    """Return up to `count` open rows that promise more errors than the going rate does, the most promising first.

    `groups` has shape (n, levels), and no two levels share a code. A row that is not open has NaN as its chance. The
    `judged` rows are `wrong` (1) or not (0), and would have had the `expected` chances of it outside a campaign.
    """
    n_codes, levels = int(groups.max(initial=-1)) + 1, groups.shape[1]
    reach = np.bincount(groups.ravel(), minlength=n_codes).clip(max=HORIZON).astype(np.float64)
    level_of = np.zeros(n_codes, np.int64)
    level_of[groups] = np.arange(levels)
    shares = reach / np.bincount(level_of, reach)[level_of].clip(1)
    log_odds = logit((CAMPAIGNS_PER_LEVEL * shares).clip(1e-9, LIKELIEST_CAMPAIGN))

    usual = expected.clip(LEAST_CHANCE, CAMPAIGN_RATE)
    evidence = np.where(wrong > 0, np.log(CAMPAIGN_RATE / usual), np.log((1 - CAMPAIGN_RATE) / (1 - usual)))
    log_odds += np.bincount(groups[judged].ravel(), np.repeat(evidence, levels), n_codes)
    is_open = ~np.isnan(chances)
    others = np.bincount(groups[is_open].ravel(), minlength=n_codes).clip(1, HORIZON) - 1
    values = expit(log_odds) * others * (CAMPAIGN_RATE - going_rate)

    chosen: list[int] = []
    while len(chosen) < count and values[group := values.argmax()] > going_rate:
        members = np.flatnonzero((groups[:, level_of[group]] == group) & is_open)
        if not len(members):
            values[group] = 0
            continue
        # A row of the group's large subgroups is typical of it, and tries those too.
        chosen.append(row := int(members[(values[groups[members]].sum(axis=1) + chances[members]).argmax()]))
        is_open[row] = False
        values[groups[row]] *= 1 - CAMPAIGN_RATE
    return np.array(chosen, np.int64)
