"""Sets of a table's rows, as arrays."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

#: Rows by their place among the table's data rows, counted from 0.
Positions: TypeAlias = NDArray[np.signedinteger]
Mask: TypeAlias = NDArray[np.bool_]
