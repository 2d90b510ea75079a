"""The fastest path, for small steps on a CPU: taken number by number, specialised, and compiled by LLVM."""
