"""Which state of a query the effects are told of."""

import pytest

from kgmill.inference.messages import result_lines
from kgmill.inference.network import Network, Node
from kgmill.inference.page import render_page
from kgmill.inference.reasoner import Reasoner


@pytest.mark.parametrize(
    ("states", "about"),
    [
        (("decompensate", "compensate", "absent"), "decompensate"),
        (("high", "low", "Normal"), "high"),
        (("yes", "maybe", "no"), "yes"),
        (("red", "green", "blue"), "blue"),
        (("present", "absent"), "present"),
        (("absent", "present"), "present"),
        (("0", "1"), "1"),
    ],
)
def test_effects_are_told_of_the_state_that_one_would_ask_about(states, about):
    prior = [0.1, 0.1, 0.8] if len(states) == 3 else [0.3, 0.7]
    signs = [[0.9, 0.1], [0.5, 0.5], [0.1, 0.9]][: len(states)]
    nodes = [Node("disease", states, (), prior), Node("sign", ("present", "absent"), ("disease",), signs)]
    reasoner = Reasoner(Network(nodes))
    result = reasoner.query("disease", {"sign": "present"}, explain=True)
    assert result.effects[0].about == about
    assert f"P(disease={about})" in "\n".join(result_lines(result))
    assert f"P(disease={about})" in render_page(reasoner, [result])
