"""Chooses the kind of reading task that a config describes."""

from cond_attention.reading.lines.task import LineReading
from cond_attention.reading.locating.task import LocatingFromBoxes, LocatingFromLabels
from cond_attention.reading.regions.task import RegionReading
from cond_attention.reading.synthetic_task import SyntheticReading
from cond_attention.reading.task import Reading
from cond_attention.settings.config import Config


class SyntheticLineReading(SyntheticReading, LineReading):
    """Trains a reader of lines on synthetic crops."""


class SyntheticRegionReading(SyntheticReading, RegionReading):
    """Trains a finder on synthetic pages, and a reader of lines on synthetic crops."""


def reading_task(config: Config) -> Reading:
    if config.locator.name == "regions":
        return (SyntheticRegionReading if config.data.corpus else RegionReading)(config)
    if config.locator.name and not config.data.corpus:
        return (LocatingFromBoxes if config.locator.name == "supervised" else LocatingFromLabels)(
            config
        )
    if config.data.keep_aspect:
        return (SyntheticLineReading if config.data.corpus else LineReading)(config)
    return (SyntheticReading if config.data.corpus else Reading)(config)
