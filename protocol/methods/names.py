"""The names of the methods and of the classic method's groups, as users give them."""

from typing import Literal

MethodName = Literal["oblivious", "classic"]
GroupName = Literal["ffdhe3072", "ffdhe2048"]

DEFAULT_METHOD: MethodName = "oblivious"
DEFAULT_GROUP: GroupName = "ffdhe3072"


def method_term(method: MethodName, group: GroupName) -> str:
    """As the parties compare it."""
    return f"{method} {group}" if method == "classic" else method
