"""Chooses the kind of reading task that a config describes."""

from cond_attention.reading.locating.task import LocatingFromBoxes, LocatingFromLabels
from cond_attention.reading.synthetic_task import SyntheticReading
from cond_attention.reading.task import Reading
from cond_attention.settings.config import Config


def reading_task(config: Config) -> Reading:
    if config.data.corpus:
        return SyntheticReading(config)
    if config.locator.name == "supervised":
        return LocatingFromBoxes(config)
    return LocatingFromLabels(config) if config.locator.name else Reading(config)
