"""The three stages of the node, which separate processes and hosts can take."""

from enum import StrEnum


class Role(StrEnum):
    RECEIVE = "receive"
    WORK = "work"
    DELIVER = "deliver"
