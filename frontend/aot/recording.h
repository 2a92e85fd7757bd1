// How `tw aot -- PROGRAM` learns of a program's kernels.
//
// It names an empty folder in TW_RECORD. Each variant that the program asks for gets an empty file there at once, and
// a bundle with that one variant replaces the file when it has been compiled.
#pragma once

#include <cstdlib>

namespace tw::detail {

inline constexpr const char* kRecordVariable = "TW_RECORD";

/// Null unless this process is being recorded.
inline const char* recording_folder() {
  const char* folder = std::getenv(kRecordVariable);
  return folder && *folder ? folder : nullptr;
}

}  // namespace tw::detail
