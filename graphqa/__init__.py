"""Multi-hop question answering in which everything is a PyTorch Geometric graph.

The public names are those of this module, `graphqa.nn` and `graphqa.metrics`; all others may
change. `__init__.pyi` lists them. Each is imported on first use, so that `graphqa --help` and
`import graphqa.nn` stay light.
"""

import lazy_loader as _lazy_loader

__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
