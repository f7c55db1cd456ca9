"""The names of the methods and of the classic method's groups, as users give them."""

from typing import Literal

MethodName = Literal["oblivious", "classic"]
GroupName = Literal["ffdhe3072", "ffdhe2048"]

DEFAULT_METHOD: MethodName = "oblivious"
DEFAULT_GROUP: GroupName = "ffdhe3072"
