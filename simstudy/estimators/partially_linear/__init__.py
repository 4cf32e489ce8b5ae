"""The estimators of Yu, Mammen and Park (2011) for Y = X'β + m(Z) + ε: SAM, ASAM and PL.

The ``fit_`` functions check their input and fit once. A simulation instead calls ``arrange`` and then
``backfit``, ``adapt`` or ``kernel_profiles`` with all of its tuning points. Both run the same kernels.
"""

from simstudy.estimators.partially_linear.additive_results import AdditiveFit
from simstudy.estimators.partially_linear.fit import fit_partially_linear, fit_partially_linear_additive
from simstudy.estimators.partially_linear.results import PartiallyLinearFit
from simstudy.estimators.partially_linear.score import adapt
from simstudy.estimators.partially_linear.smoothing.backfitting import backfit
from simstudy.estimators.partially_linear.smoothing.product_kernel import kernel_profiles
from simstudy.estimators.partially_linear.smoothing.profile import Estimates, Profiles
from simstudy.estimators.partially_linear.smoothing.sample import arrange

__all__ = [
    "AdditiveFit",
    "Estimates",
    "PartiallyLinearFit",
    "Profiles",
    "adapt",
    "arrange",
    "backfit",
    "fit_partially_linear",
    "fit_partially_linear_additive",
    "kernel_profiles",
]
