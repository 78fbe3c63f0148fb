"""The z-score of a .npy file in NumPy, through memory maps. Usage: files.py INPUT OUTPUT"""

import sys
import time

import numpy as np

start: float = time.perf_counter()
x: np.ndarray = np.load(sys.argv[1], mmap_mode="r")
z: np.memmap = np.lib.format.open_memmap(sys.argv[2], "w+", x.dtype, x.shape)
np.subtract(x, x.mean(axis=0), out=z)
# The deviations are at hand, so this needs no array the size of the input.
z /= np.sqrt(np.einsum("ij,ij->j", z, z) / len(x))
z.flush()
print(f"z-score NumPy\t{x.size}\t{(time.perf_counter() - start) * 1e3}")
