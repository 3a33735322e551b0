"""IR to loops to LLVM."""
