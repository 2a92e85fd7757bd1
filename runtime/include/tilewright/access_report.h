#pragma once

#include <tilewright/detail/export.h>

#include <cstdint>
#include <string>
#include <vector>

namespace tw::sim {

enum class AccessKind : uint8_t { GlobalLoad, GlobalStore, GlobalAtomic, SharedLoad, SharedStore, SharedAtomic };

/// The accesses of one kind and one width that one source line made. A copy from global to shared memory counts on
/// both sides.
struct LineAccesses {
  /// From .loc and .file; for an instruction with no .loc, the module's name and the line of the PTX.
  std::string file;
  int line = 0;
  AccessKind kind = AccessKind::GlobalLoad;
  /// The bytes that one thread moves at once, or 0 for a bulk copy.
  int vector_bytes = 0;
  /// Instructions run by a warp with at least one active thread.
  uint64_t requests = 0;
  /// Bytes asked for, summed over the threads.
  uint64_t bytes = 0;
  /// Global memory: distinct 32-byte sectors, summed over the requests.
  uint64_t sectors = 0;
  /// Shared memory: passes through the 32 banks.
  uint64_t wavefronts = 0;
  /// Shared memory: the passes beyond those that the same requests need without conflicts.
  uint64_t bank_conflicts = 0;
};

struct TW_API AccessReport {
  /// Sorted by file, line, kind and width.
  std::vector<LineAccesses> lines;

  /// Adds to the row with the same file, line, kind and width, or starts that row.
  void add(const LineAccesses& accesses);
};

/// A table for people, with one row for each of `report.lines`.
TW_API std::string to_string(const AccessReport& report);

/// While it lives, it gathers the accesses of every launch that its thread makes on a `sim` device.
class TW_API AccessRecorder {
 public:
  AccessRecorder();
  ~AccessRecorder();
  AccessRecorder(const AccessRecorder&) = delete;
  AccessRecorder& operator=(const AccessRecorder&) = delete;

  const AccessReport& report() const { return report_; }

 private:
  AccessReport report_;
  AccessReport* outer_;
};

}  // namespace tw::sim
