// A row of logits that one program reads, in several passes.
#pragma once

#include <cmath>
#include <limits>

#include "kernels/common/tiling.h"

namespace tw::kernels {

inline constexpr int kLargestVocabulary = 1 << 24;
inline constexpr int32_t kNoToken = std::numeric_limits<int32_t>::max();

/// A place in the ranking.
struct Rank {
  Tile<float> logit;
  Tile<int32_t> token;

  Tile<bool> is_ahead_of(const Rank& other) const {
    return logit > other.logit || (logit == other.logit && token < other.token);
  }

  /// Keeps whichever is ahead. `later` must have the higher token.
  void merge(const Rank& later) {
    token = where(later.logit > logit, later.token, token);
    logit = maximum(later.logit, logit);
  }

  /// Of a tile of them.
  Rank first() const {
    auto greatest = max(logit);
    return {greatest, min(where(logit == greatest, token, kNoToken))};
  }
};

/// A row is read as `parts` tiles of `slots` tokens. Sums stay in their slots until a pass ends, so that threads need
/// not synchronise within it.
struct RowPass {
  int slots, parts;
};

struct Logits {
  View<const void, 1> row;
  RowPass pass;

  /// NaN counts as -inf, as does all past the row's end.
  static Rank ranked(const Tile<float>& logit, const Index& token) {
    return {maximum(logit, -INFINITY), cast<int32_t>(token)};
  }

  template <class Body>
  void for_each_part(Body body) const {
    for (auto left : range(0, row.size(0), pass.slots))
      body(ranked(row.load<float>({left}, {pass.slots}, -INFINITY), left + arange(pass.slots)));
  }

  /// Tokens outside the row have a logit of -inf.
  Rank at(const Tile<int64_t>& token) const {
    return row.visit<f16, bf16, float>([&](const auto& typed) {
      return ranked(load(typed.data() + token * row.stride(0), token >= 0 && token < row.size(0), -INFINITY), token);
    });
  }

  Rank in_slot(const Index& slot) const { return at(slot + arange(pass.parts) * pass.slots); }

  /// The first-ranked token of each slot.
  Rank first_in_slots() const {
    Rank best{full<float>({pass.slots}, -INFINITY), cast<int32_t>(arange(pass.slots))};
    for_each_part([&](const Rank& part) { best.merge(part); });
    return best;
  }

  Rank first() const { return first_in_slots().first(); }

  /// The `k`th greatest logit, by radix select.
  Tile<float> select(Tile<int32_t> k) const {
    // Narrow floats leave the last digit of a float empty.
    constexpr int kDigitBits = 11;
    const int low_bits = size_of(row.dtype()) == 2 ? 10 : 0;
    // Maps floats to integers of the same order, and back.
    const auto mirror = [&](const Tile<int32_t>& bits) {
      return bits ^ ((bits >> 31) & (kNoToken >> low_bits << low_bits));
    };
    Tile<uint32_t> found = 0;
    for (int high = 32; high > low_bits; high -= kDigitBits) {
      const int low = std::max(high - kDigitBits, 0), bins = 1 << (high - low);
      auto counts = zeros<int32_t>({bins});
      for_each_part([&](const Rank& part) {
        auto key = bitcast<uint32_t>(mirror(bitcast<int32_t>(part.logit))) ^ 0x80000000U;
        counts += histogram((key ^ found) >> low, bins);
      });
      auto reaches = cumsum(counts, reversed) >= k;
      found |= cast<uint32_t>(sum(reaches) - 1) << low;
      k -= sum(where(reaches, 0, counts));
    }
    return bitcast<float>(mirror(bitcast<int32_t>(found ^ 0x80000000U)));
  }
};

/// Checks the type and the width of `logits`.
inline std::pair<Config, RowPass> plan_passes(const char* function, const Matrix<const void>& logits,
                                              const Config& overrides) {
  const int64_t vocabulary = logits.size(1);
  expect_floats(function, {{"logits", logits.dtype()}});
  expect_setting((vocabulary > 0 || logits.size(0) == 0) && vocabulary <= kLargestVocabulary, function,
                 "logits.size(1)", vocabulary, "from 1 to 2^24");
  const int slots = extent_for(vocabulary, 32, 8192);
  const Config config = overridden({.tile_cols = slots, .warps = ceil_div(slots, 512)}, overrides);
  return {config, {config.tile_cols, extent_for(ceil_div(vocabulary, config.tile_cols), 1, kLargestVocabulary)}};
}

}  // namespace tw::kernels
