// What `tw aot` calls.
#pragma once

#include <string>
#include <vector>

#include "runtime/bundle/contents.h"

namespace tw {
class BundleBuilder;
}

namespace tw::detail {

struct BuiltBundle {
  BundleContents contents;
  /// The tuning files that it was made from.
  std::vector<std::string> inputs;
  std::vector<std::string> warnings;
};

/// Runs a TW_BUNDLE function, and compiles what it asks for.
TW_API BuiltBundle build_bundle(void (*define)(BundleBuilder&), const std::vector<std::string>& targets);

/// Why `name` cannot name a bundle, kernel or parameter in a header, or nothing if it can.
TW_API std::string find_name_problem(std::string_view name);

/// The header, for C and C++.
TW_API std::string header_of(const BundleContents& contents, const std::string& name);
/// Source, for C and C++, that puts the bundle's bytes into a program.
TW_API std::string embedding_of(std::string_view bytes, const std::string& name);

}  // namespace tw::detail
