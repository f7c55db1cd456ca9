"""What a database's error means. Its own text is never shown, since it may quote a cell."""

from enum import Enum


class Fault(Enum):
    LOCKED = "another transaction kept it locked. Try again once that one has ended"
    DENIED = "the account lacks a privilege. Grant those that docs/databases.md lists"
    FOREIGN_KEY = "a foreign key forbids it. Fix the rows at the other end of that key"
    CLASH = "a row that came since has the same ID or unique value. Change or delete that row"
    INVALID = "a row breaks a constraint of the table. Fix the row, or drop the constraint"
    TOO_WIDE = (
        "its rows leave no room for the archive's own columns. "
        "Make a wide column TEXT, or leave out `apply`"
    )
    NO_IDENTITY = (
        "a publication includes it or its archive, which has no replica identity. "
        "Run ALTER TABLE ... REPLICA IDENTITY FULL"
    )
    FULL = "the database is out of space. Free some"
    LOST = "the connection was lost. See that the server is up, then try again"
    UNREADABLE = "it holds text that is not UTF-8, or the file is not a sound database. Fix it"
    OTHER = "the database refused. Look up its error code, or see the server's log"


#: The faults that lie in the rows themselves.
BAD_ROWS = {Fault.FOREIGN_KEY, Fault.CLASH, Fault.INVALID, Fault.OTHER}
