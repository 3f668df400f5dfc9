# TRANSITIONAL
from apex_refinery.engine.check_types.interface import Ruling
from apex_refinery.engine.check_types.table import advice_on

__all__ = ["Ruling", "advice_on"]
