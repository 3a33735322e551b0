"""The format of an elimination program, shared by its writer and its kernels. It needs no Numba.

A program is a header and then arrays of records. A field that refers to a record holds the
record's place in the program. Each step multiplies its inputs (tables, and earlier steps'
messages) and sums out one variable. That leaves a message over the step's axes, row-major in
order of elimination. The last step has no axes, and a variable of its own with one value.

A step works on one row of its message at a time: the entries over the trailing axes. A pattern
says where an input holds each entry of a row; equal patterns are stored once.

Tables and messages lie in one array of cells. `state` holds the result, each cell's mantissa and
then each cell's exponent. `scratch` holds the arrays of `Work` in `elimination_cliques`.
"""

HEADER = 9
(
    VARIABLES,
    TABLES,
    TABLE_COUNT,
    STEPS,
    TABLE_CELLS,
    CELLS,
    MOST_INPUTS,
    LONGEST_ROW,
    LARGEST_BLOCK,  # the most entries in a row, times the values of the step's variable
) = range(HEADER)

# The tables fill the first cells, in this order.
TABLE = 3
OFFSET, LENGTH, USES = range(TABLE)

STEP = 9
VARIABLE, CARDINALITY, INPUTS, INPUTS_END, AXES, AXES_END, MESSAGE, SIZE, ROW = range(STEP)

# An axis outside the row: VARIABLE and CARDINALITY.
AXIS = 2

# STRIDE is that of the step's variable, and there is a term for each other variable.
INPUT = 6
START, STRIDE, PATTERN, KIND, TERMS, TERMS_END = range(INPUT)
CONSTANT, CONTIGUOUS, SCATTERED = range(3)

# VARIABLE and STRIDE.
TERM = 2

# A message with fewer entries is one row, and is not worth vector loops.
SMALL = 8
