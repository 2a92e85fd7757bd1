// What a variant may assume: the options, and facts about the run-time arguments.
#pragma once

#include <tilewright/detail/call.h>
#include <tilewright/options.h>

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace tw::detail {

/// Options with their defaults filled in. It has no padding, so that its bytes can be a key.
struct Settings {
  int32_t warps, stages, max_registers;
  bool fast_math, fma, dependent_launch;
  /// Hints. Those that are left to the compiler are kUnset.
  int8_t cluster, persistent, tma, swizzle, unused = 0;
  static constexpr int8_t kUnset = -1;

  friend bool operator==(const Settings&, const Settings&) = default;
};

/// Calls `visit(name, field)` for each field of an Options.
template <class SomeOptions, class Visit>
void for_each_option(SomeOptions& options, const Visit& visit) {
  auto& [warps, stages, fast_math, fma, max_registers, dependent_launch, cluster, persistent, tma, swizzle] = options;
  visit("warps", warps);
  visit("stages", stages);
  visit("fast_math", fast_math);
  visit("fma", fma);
  visit("max_registers", max_registers);
  visit("dependent_launch", dependent_launch);
  visit("cluster", cluster);
  visit("persistent", persistent);
  visit("tma", tma);
  visit("swizzle", swizzle);
}

Settings resolve(const Options& kernel, const Options& launch);

/// Throws LaunchError for a field that is out of its range.
void check_options(const Options& options);

/// As "warps=8 stages=4", with the fields that are set.
std::string to_string(const Options& options);
std::string to_string(const Settings& settings);

/// What is known of one word of the parameter list: a scalar, a pointer, or a size or stride of a view.
struct Facts {
  enum Range : uint8_t { any, small, one };

  uint8_t divisor = 1;
  Range range = any;
  /// Pointers with the same number, if it is not 0, count as one parameter. It is 1 + the place of the first of them.
  uint16_t alias = 0;

  friend bool operator==(const Facts&, const Facts&) = default;
};

/// The addresses `[begin, end)`.
struct AddressRange {
  uint64_t begin = 0, end = 0;

  bool overlaps(const AddressRange& other) const { return std::max(begin, other.begin) < std::min(end, other.end); }
};

/// The memory known to lie behind a pointer or view: for a raw pointer, its first element.
AddressRange known_range(const RunTimeValue& pointer);

/// A call's run-time arguments as the words that the compiled kernel takes, and the facts about them.
class Words {
 public:
  /// The driver takes 4,096 bytes of parameters; a few are left for those that the compiler adds.
  static constexpr size_t kMax = 500;

  /// Throws LaunchError for an argument that does not fit, is misaligned, or lies in other memory than `memory`.
  Words(const Call& call, int memory);

  std::span<const uint64_t> values() const { return {values_.data(), count_}; }
  std::span<const Facts> facts() const { return {facts_.each.data(), count_}; }

 private:
  void add_aliases(const Call& call);

  // Left uninitialised: a launch pays only for the words that it has.
  std::array<uint64_t, kMax> values_;
  union Uninitialised {
    Uninitialised() {}  // NOLINT(modernize-use-equals-default): that would be deleted
    std::array<Facts, kMax> each;
  } facts_;
  size_t count_ = 0;
};

/// How many words a value takes.
inline size_t word_count(const RunTimeValue& value) { return 1 + 2 * static_cast<size_t>(value.rank); }

/// The facts that hold for any arguments of this call's types.
std::vector<Facts> general_facts(const Call& call);

/// Whether code that assumes `assumed` is right for arguments of which `actual` holds.
bool serves(std::span<const Facts> assumed, std::span<const Facts> actual);

/// Each assumption that `actual` breaks, as "argument 3 is not a multiple of 16".
std::vector<std::string> broken_assumptions(const Call& call, std::span<const Facts> assumed,
                                            std::span<const Facts> actual);

}  // namespace tw::detail
