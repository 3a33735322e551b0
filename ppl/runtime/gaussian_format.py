"""The program that the library `gaussian` runs. This module does not need Numba.

Columns are numbered in the order of elimination, and h is one more row, n, of the matrix. So the
factorisation L D L' also does the forward solve, and leaves -h'P⁻¹h in the corner (n, n).
A column is stored as its diagonal entry and then its entries below, by rising row.
An address is an offset into the factor, or into the second moments, which have the same layout.

A program is a header, the tables that the header points to, and each step's indices.
The pairs of a column's rows are listed as (0, 0), (1, 0), (1, 1), (2, 0) and so on.
"""

# The header. PLACES has the address of each value. For each column, UNKNOWNS has its position in
# x, DIAGONALS the address of its pivot, and ORIGINALS the position of its diagonal in the values.
SIZE, VALUE_COUNT, STEP_COUNT, FACTOR_SIZE, PLACES, UNKNOWNS, DIAGONALS, ORIGINALS = range(8)
ZIGGURAT, STEPS = 8, 9
ZIGGURAT_SIZE = 257

# A step eliminates WIDTH columns from FIRST on. Each has DEPTH rows beyond the step's own.
KIND, FIRST, WIDTH, DEPTH, ADDRESS, STRIDE, INDICES, OWN = range(8)
STEP_SIZE = 8

# Short columns, one after another. The indices are each one's rows and the addresses of its pairs.
SERIAL = 0
# Independent columns side by side, with their entries STRIDE apart. They have the same rows, but
# for the first OWN. The indices are the rows and then the addresses of the pairs: one if all the
# columns agree on it, or else WIDTH.
LANES = 1
# A dense block whose columns start STRIDE apart. The indices are the rows, and then a shift and
# the position of a list for each row b: the pair (a, b) has the address shift + list[a].
PANEL = 2

# The state is the two results, then the factor, then the reciprocal of each pivot.
LOG_INTEGRAL, PIVOT_RATIO, FACTOR = 0, 1, 8
# The address of the corner.
CORNER = 0

# While a program is written, its layout gives each column the address of its diagonal, the distance
# between its entries, the last column of its panel (or itself), and the start of its sorted rows.
DIAGONAL, SPACING, LAST, ROWS = range(4)
LAYOUT_SIZE = 4
