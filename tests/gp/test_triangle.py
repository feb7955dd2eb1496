import os

import numpy as np
import pytest

from convkernels.gp.triangle import DiskTriangle


@pytest.mark.skipif(not hasattr(os, "fork"), reason="only a fork shares the file's position")
def test_reading_does_not_use_the_position_that_forked_processes_share(tmp_path):
    triangle = DiskTriangle(4, 2, 1, tmp_path)
    for value, index in enumerate([(0, 0), (1, 0), (1, 1)]):
        triangle[index] = np.full((2, 2), float(value))
    descriptor = triangle._file.fileno()
    os.lseek(descriptor, 3, os.SEEK_SET)
    assert triangle[1, 0].tolist() == [[1, 1], [1, 1]]
    assert os.lseek(descriptor, 0, os.SEEK_CUR) == 3
