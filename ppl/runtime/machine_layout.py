"""The memory and the instructions of the machine that runs programs. It needs no Numba.

All is in one vector of 8-byte words, which starts with the registers. A handle is the place of an
object's first word, behind three words of header.
"""

(
    # Where the other parts of the memory start and end.
    CODE, FUNCTIONS, HEAP, HEAP_END, ADJOINTS, TAPE, TAPE_END, QUEUE, QUEUE_END,
    ROWS, ROWS_END, LISTS, LISTS_END, INPUTS, OUTPUTS,
    # How far they are filled.
    TOP, TAPE_TOP, TAPE_LAST, QUEUED, WAITING, ROWS_TOP, LISTS_TOP,
    # The execution that is running: its log weight, the lowest that was, and its place on the tape.
    WEIGHT, LOWEST, NODE, IS_WEIGHTED,
    # Why it stopped, and where.
    STATUS, PLACE, FAULT, SHOWN,
    WORKSPACE, SEED, DRAWS, STEPS, STEP_LIMIT, STOP, IS_TAPED, PAUSES,
    # The log weights that a search has found and has dropped, and the most that one has risen.
    FOUND, DROPPED, GAIN,
    # The first free object of each size, by powers of two.
    FREE,
) = range(42)  # fmt: skip
SIZE_CLASSES = 48

# Before an object.
CLASS, COUNT, OWNERS = -3, -2, -1
# A pullback marks the rows of a matrix of parameters that it reaches, in a word for each behind the
# adjoint. One that does not say which rows sets this word before the adjoint, for good.
UNMARKED = -1
# The object of a slot that was never set. It is all zeros, and as long as any array.
UNSET = 128
NEVER_FREED = 2**60

# A frame. The slots of the file's own frame, the root, can be read from any other.
PC, PARENT, ROOT, DEPTH, SLOTS = range(5)
MAX_DEPTH = 1_000_000
# Limits are in steps, not seconds, so that a seed repeats a run. Long work counts as many.
WORDS_IN_A_STEP = OPERATIONS_IN_A_STEP = 64

# An instruction is its operation, two numbers, and how many slots it reads and writes, then these.
OPERATION, A, B, READS, WRITES, OPERANDS = range(6)
(
    RUN,  # the block A, whose pullback is B
    MOVE,
    JUMP,  # to A
    UNLESS,  # jumps to A if the slot is false
    NEXT,  # counts on, and jumps to A once the counter has reached the size
    CALL,  # the procedure at A, whose frame has B slots
    RETURN,
    PUT,  # a value at an offset of an array
    DRAW,  # comes before a block that draws; a particle may wait here
    CHOOSE,  # a value, by a table of log probabilities; the rest of the values start again at A
    FINISH,  # the first A slots have fixed sizes, and the others are lists
) = range(11)

(
    RUNNING, FINISHED, REJECTED, CHOOSING, PAUSED,
    # All from here on end the run.
    FAULTED, NOT_A_WEIGHT, DEFINED_TWICE, TOO_DEEP, TOO_LONG, NO_MEMORY, STOPPED,
) = range(12)  # fmt: skip

# What a block gives: a fault and its value, then for each output an address, the words there, the
# words to make room for, and a word that may hold the output itself.
FIRST_OUTPUT, OUTPUT_WIDTH = 2, 4
NO_FAULT = 2**63 - 1

# An entry of the tape, which the handles of its instruction follow.
EARLIER, CAUSE, INSTRUCTION, SHARE, HANDLES = range(5)

# An entry of the queue: an execution that waits at a choice, and the value that it is to take.
PRIORITY, ITS_WEIGHT, ITS_LOWEST, ITS_FRAME, ITS_CASE, ITS_NODE, ENTRY = range(7)
THE_REST = -1

# A row of results, which the outputs follow. A list there is a hash, and its place among the lists.
ROW_WEIGHT, ROW_ORIGIN, ROW_OUTPUTS = range(3)

# A job of training, which threads share. All its machines have the same layout, and the first one
# holds the parameters.
(
    # The addresses of the rows, their scales and their scores, how many they are, and the beam.
    JOB_ROWS, JOB_SCALES, JOB_SCORES, JOB_COUNT, JOB_WIDTH, JOB_ROUNDS,
    # Adam: the addresses of its moments and of each parameter's row length, its step and its rate.
    JOB_MOMENTS, JOB_LENGTHS, JOB_STEP, JOB_RATE,
    # Into how many slices Adam's work is cut, and the rows into parts. Each part's machine follows.
    JOB_SLICES, JOB_PARTS, JOB_MACHINES,
) = range(13)  # fmt: skip
