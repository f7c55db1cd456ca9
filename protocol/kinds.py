"""What a run is for. The kind chooses the run's stages."""

from enum import StrEnum, auto


class Kind(StrEnum):
    REMOVE = auto()  # find the duplicates, remove those that nobody holds back, and plan the rest
    DRY_RUN = auto()  # find the duplicates, and plan them all
    UNDO = auto()  # restore the rows that an earlier run removed
