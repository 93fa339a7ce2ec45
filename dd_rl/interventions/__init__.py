"""Changes to how a neural agent trains, each written once for all of them."""

from dd_rl.interventions.base import Change, Intervention, Moment, Update
from dd_rl.interventions.chain import Chain
from dd_rl.interventions.l2_init import L2Init
from dd_rl.interventions.priming import Priming
from dd_rl.interventions.redo import ReDo
from dd_rl.interventions.reset import Handover, Reset

BUILT_IN: dict[str, type[Intervention]] = {
    "reset": Reset,
    "priming": Priming,
    "handover": Handover,
    "chain": Chain,
    "redo": ReDo,
    "l2_init": L2Init,
}

__all__ = [
    "BUILT_IN",
    "Chain",
    "Change",
    "Handover",
    "Intervention",
    "L2Init",
    "Moment",
    "Priming",
    "ReDo",
    "Reset",
    "Update",
]
