"""The `habitus` command with the stand-in analysis.

With `DIE_AFTER=module:function` in the environment, the node kills itself as that returns.
"""

import os
from functools import partial
from importlib import import_module

from tests.node.faults import crash


def die_after(target):
    module_name, name = target.split(":")
    module = import_module(module_name)
    function = getattr(module, name)
    setattr(module, name, lambda *args: crash(function(*args)))


if __name__ == "__main__":
    from service.cli import main
    from service.node import node
    from tests.node.stand_in import analyze

    node.Node = partial(node.Node, analyze=analyze, warm_up=None)
    if target := os.environ.get("DIE_AFTER"):
        die_after(target)
    main()
