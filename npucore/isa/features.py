"""How an instruction demands a feature of the SoC."""

from npucore.contract.features import Feature
from npucore.machine.core import Core


def require_feature(core: Core, feature: Feature, name: str) -> None:
    """End the launch with an `unsupported` finding unless the instruction has `feature` here."""
    if not core.launch.chip.offers(feature, name):
        core.unsupported(f"{name} with {feature}", lambda chip: chip.offers(feature, name))
