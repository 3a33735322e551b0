"""The library that runs programs: searches, particles and training."""

from ppl.runtime.adam import adam, score, score_part
from ppl.runtime.machine_search import beam, begin, best_first, is_crowded
from ppl.runtime.particles import particles

EXPORTS = {
    "begin": (begin, "void(i8*)"),
    "best_first": (best_first, "void(i8*,i8)"),
    "is_crowded": (is_crowded, "i8(i8*)"),
    "beam": (beam, "void(i8*,i8,i8)"),
    "particles": (particles, "void(i8*,i8,i8)"),
    "score": (score, "void(i8*,i8*,f8*,f8*,i8,i8,i8)"),
    "score_part": (score_part, "f8(i8*,i8,i8)"),
    "adam": (adam, "f8(i8*,i8,i8)"),
}
