"""Offramp, in ONNX Runtime's place. See `offramp.compat`."""

import sys

from offramp.compat import *  # noqa: F403
from offramp.compat import _install

__path__ = _install.search_path()
sys.meta_path.append(_install.DistributionFinder())
