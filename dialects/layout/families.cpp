#include "dialects/layout/families.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/MathExtras.h>

namespace tw::layout {
namespace {

using llvm::divideCeilSigned;

/// Spreads `count` threads along `order` over what `covered` leaves of `shape`, and updates `covered`.
Digits spread(int64_t count, Shape shape, Shape order, Point& covered, int64_t leastFirst, int64_t mostFirst) {
  Digits digits;
  for (auto [position, dim] : llvm::enumerate(order)) {
    const int64_t here = divideCeilSigned(shape[dim], covered[dim]);
    int64_t later = 1;
    for (const int64_t next : order.drop_front(position + 1)) later *= divideCeilSigned(shape[next], covered[next]);
    int64_t best = 1, bestRegisters = INT64_MAX;
    for (int64_t share = 1; share <= count; ++share) {
      if (count % share != 0) continue;
      const int64_t registers = divideCeilSigned(here, share) * divideCeilSigned(later, count / share);
      const bool isFirst = position == 0;
      if (isFirst && share > mostFirst && registers >= bestRegisters) break;
      if (registers <= bestRegisters || (isFirst && share <= leastFirst)) {
        best = share;
        bestRegisters = registers;
      }
      if (share >= here) break;
    }
    digits.push_back({best, dim, covered[dim]});
    covered[dim] *= best;
    count /= best;
  }
  digits.push_back({count});
  return digits;
}

/// An accumulator's digits without those of `dim`, whose threads then replicate, and with the given ones instead.
Layout fragments(const Layout& accumulator, int64_t dim, Digits registers, const Digits& lanes) {
  const Layout rest = accumulator.collapsed({dim});
  registers.append(rest.registers());
  return {registers, lanes, rest.warps()};
}

}  // namespace

Point orderFrom(int64_t fastest, size_t rank) {
  Point order{fastest};
  for (auto dim = static_cast<int64_t>(rank) - 1; dim >= 0; --dim)
    if (dim != fastest) order.push_back(dim);
  return order;
}

Layout blocked(Shape shape, Shape runs, Shape order, int64_t warps, int64_t minLanes, int64_t maxLanes) {
  Point covered(runs);
  Digits registers;
  for (const int64_t dim : order) registers.push_back({runs[dim], dim, 1});
  const Digits lanes = spread(kLanes, shape, order, covered, minLanes, maxLanes);
  // Warps take the slow dimensions, so that a row, which is what gets reduced, stays in as few as possible.
  const Digits warpDigits = spread(warps, shape, llvm::to_vector(llvm::reverse(order)), covered, 1, warps);
  for (const int64_t dim : order) registers.push_back({divideCeilSigned(shape[dim], covered[dim]), dim, covered[dim]});
  return {registers, lanes, warpDigits};
}

Layout coalesced(Shape shape, int64_t dim, int64_t vector, int64_t bytes, int64_t warps) {
  constexpr int64_t kLeastSpan = 64;
  Point runs(shape.size(), 1);
  runs[dim] = vector;
  return blocked(shape, runs, orderFrom(dim, shape.size()), warps, kLeastSpan / (vector * bytes));
}

Layout replicated(Shape shape, int64_t warps) { return Layout({}, {{kLanes}}, {{warps}}).resized(shape); }

Layout accumulator(Shape shape, WarpGrid grid, int64_t warps) {
  const int64_t n = std::ssize(shape) - 1, m = n - 1;
  const int64_t across = divideCeilSigned(shape[n], 8 * grid.n), down = divideCeilSigned(shape[m], 16 * grid.m);
  Digits registers{{2, n, 1}, {across, n, 8}, {2, m, 8}, {down, m, 16 * grid.m}};
  if (m > 0) registers.push_back({divideCeilSigned(shape[0], grid.batch), 0, grid.batch});
  return {registers,
          {{4, n, 2}, {8, m, 1}},
          {{grid.m, m, 16}, {grid.n, n, 8 * across}, {grid.batch, 0, 1}, {warps / (grid.m * grid.n * grid.batch)}}};
}

Layout lhsFragments(const Layout& accumulator, size_t rank, int64_t k, int64_t perWord) {
  const int64_t depth = static_cast<int64_t>(rank) - 1, m = depth - 1;
  const int64_t words = 2 * divideCeilSigned(k, 8 * perWord);
  return fragments(accumulator, depth, {{perWord, depth, 1}, {words, depth, 4 * perWord}},
                   {{4, depth, perWord}, {8, m, 1}});
}

Layout rhsFragments(const Layout& accumulator, size_t rank, int64_t k, int64_t perWord) {
  const int64_t n = static_cast<int64_t>(rank) - 1, depth = n - 1;
  const int64_t words = 2 * divideCeilSigned(k, 8 * perWord);
  // Lanes take over the accumulator's pairs of columns.
  Digits registers = accumulator.registers();
  llvm::erase(registers, Digit{2, n, 1});
  return fragments({registers, accumulator.lanes(), accumulator.warps()}, depth,
                   {{perWord, depth, 1}, {words, depth, 4 * perWord}}, {{4, depth, perWord}, {8, n, 1}});
}

}  // namespace tw::layout
