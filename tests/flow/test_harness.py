"""The harness's own guards, on which the other tests rely."""

import pytest

from flow.harness import play


def test_an_argument_that_the_real_module_would_refuse_fails_the_test_even_if_the_play_ignores_it(site):
    task = {"torchyard.cluster.node_info": {"engine": "rkt"}, "ignore_errors": True}
    with pytest.raises(AssertionError, match="refuses its arguments.*rkt"):
        site.run([play("n1", tasks=[task])])


def test_a_connection_cannot_start_a_process(site):
    with pytest.raises(AssertionError, match="tried to start"):
        site.run([play("localhost", tasks=[{"ansible.builtin.raw": "true", "ignore_errors": True}])])
