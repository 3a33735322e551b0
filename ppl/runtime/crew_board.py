"""The layout of the crew's board, in 8-byte words: a header, and then jobs. Loads no Numba."""

HELPERS = 0
TAKEN, LEFT, DONE, FUNCTION, MEMORY, WORKSPACE, STRIDE = range(7)
JOBS, JOB_WORDS = 32, 16
