"""The rows that a job's `protect` file lists: different people who look alike."""

import numpy as np

from twinless.daemon.control.id_list import read_id_file
from twinless.daemon.outputs.scope import Scope
from twinless.protocol.errors import InputError
from twinless.protocol.rows.table import Positions


def protected_rows(scope: Scope) -> Positions:
    path = scope.job.protect
    if path is None:
        return np.zeros(0, np.int64)
    ids = read_id_file(path, scope.job.id_columns)
    try:
        listed = scope.source.canonical_ids(ids).implode()
    except InputError as error:
        raise InputError(f"{path}, which `protect` names: {error}") from None
    masks = [chunk.is_in(listed).to_numpy() for chunk in scope.source.ids()]
    return np.flatnonzero(np.concatenate([np.zeros(0, bool), *masks]))
