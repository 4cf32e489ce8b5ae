"""Additive partial linear models with a nonignorably missing response (Du, Li and Cui)."""

from simstudy.estimators.nonignorable.fit import (
    FLAGS,
    IdentificationWarning,
    fit_complete_case,
    fit_full_data,
    fit_ignorable,
    fit_nonignorable,
)
from simstudy.estimators.nonignorable.results import NonignorableFit, OutcomeFit
from simstudy.estimators.nonignorable.sensitivity import Sensitivity

__all__ = [
    "FLAGS",
    "IdentificationWarning",
    "NonignorableFit",
    "OutcomeFit",
    "Sensitivity",
    "fit_complete_case",
    "fit_full_data",
    "fit_ignorable",
    "fit_nonignorable",
]
