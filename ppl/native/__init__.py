"""Machine code: compiling LLVM IR, and loading object files."""
