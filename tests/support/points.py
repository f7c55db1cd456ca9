"""Special u-coordinates that a peer could send."""

from twinless.protocol.crypto.curve import FIELD

P = int(FIELD)
ORDER_EIGHT = [
    325606250916557431795983626356110631294008115727848805560023387167927233504,
    39382357235489614581723060781553021112529911719440698176882885853963445705823,
]
#: Of small order, just below the prime, and not below it.
REFUSED_POINTS = [0, 1, *ORDER_EIGHT, P - 1, P - 2, P - 2**16, P, P + 1, P + 9, 2**255 + 9]
#: Of the twist, and of the form on which the kernel may give a wrong result.
HARMLESS_POINTS = [2, 2**104 - 1, 2**208 - 1, 2**254 - 1]


def short(value):
    return str(value)[-6:]
