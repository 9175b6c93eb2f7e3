"""The same empty points as ReFrame tests."""

import os

import reframe
import reframe.utility.sanity as sanity
from reframe.core.builtins import parameter, sanity_function


@reframe.simple_test
class Nothing(reframe.RunOnlyRegressionTest):
    n = parameter(range(int(os.environ["POINTS"])))
    valid_systems = ["*"]
    valid_prog_environs = ["*"]
    executable = "echo ran"

    @sanity_function
    def ran(self):
        return sanity.assert_found("ran", self.stdout)
