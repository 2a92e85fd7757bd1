#pragma once

namespace tw {

/// What a kernel's machine code takes of a GPU.
struct Resources {
  /// For each thread.
  int registers = 0;
  /// Local memory for each thread: spilled registers, and the stack of a few math functions.
  int spill_bytes = 0;
  /// Programs that fit on one multiprocessor at once.
  int resident_programs = 0;
  /// The share of a multiprocessor's threads that those programs fill, from 0 to 1.
  double occupancy = 0;
};

}  // namespace tw
