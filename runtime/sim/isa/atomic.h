#pragma once

#include "runtime/sim/parse/decoder.h"

namespace tw::sim {

/// What atom, red and bulk reductions do to one element.
struct AtomicOperation {
  enum Kind : uint8_t { kAdd, kMin, kMax, kIncrement, kDecrement, kAnd, kOr, kXor, kExchange, kCompareAndSwap };

  Kind kind = kAdd;
  Type type = Type::U32;

  static Kind take_kind(Decoder& d);
  bool is_defined() const;

  uint64_t combine(uint64_t old, uint64_t b, uint64_t c = 0, bool flushes_f32 = false) const;
  /// Updates `memory` atomically. Gives the old value and whether the new one differs.
  std::pair<uint64_t, bool> apply(std::byte* memory, uint64_t b, uint64_t c, bool flushes_f32) const;
};

}  // namespace tw::sim
