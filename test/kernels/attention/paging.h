// A page table for tests.
#pragma once

#include <tilewright/grid.h>

#include <algorithm>
#include <numeric>

#include "test/kernels/operand.h"

namespace tw::test {

/// Sequences on shuffled pages. Places that no token takes hold NaN.
struct Paging {
  Paging(const std::vector<int64_t>& lengths, int64_t page_size)
      : page_size(page_size), width(ceil_div(std::ranges::max(lengths), page_size) + 1), table(lengths.size() * width) {
    std::iota(table.begin(), table.end(), 0);
    std::ranges::shuffle(table, std::mt19937(1));
    for (int32_t sequence = 0; sequence < std::ssize(lengths); ++sequence)
      for (int32_t position = 0; position < lengths[sequence]; ++position) {
        sequences.push_back(sequence);
        positions.push_back(position);
      }
  }

  int64_t pages() const { return std::ssize(table); }

  Table blank(int64_t cols) const {
    return {pages() * page_size, cols, std::vector<double>(pages() * page_size * cols, NAN)};
  }

  Table scattered(const Table& tokens) const {
    Table cache = blank(tokens.cols);
    for (size_t t = 0; t < sequences.size(); ++t) {
      const int64_t row = table[sequences[t] * width + positions[t] / page_size] * page_size + positions[t] % page_size;
      std::copy_n(&tokens.values[t * tokens.cols], tokens.cols, &cache(row, 0));
    }
    return cache;
  }

  int64_t page_size, width;
  std::vector<int32_t> table, sequences, positions;
};

}  // namespace tw::test
