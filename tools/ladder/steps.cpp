#include "tools/ladder/steps.h"

#include <algorithm>

namespace tw::ladder {
namespace {

/// Each thread has one element of `c`, and reads its row of `a` and its column of `b` from global memory.
void naive(View<float, 2> c, View<const float, 2> a, View<const float, 2> b, Tiling tile, Precision) {
  auto row = program_id(1) * tile.m, col = program_id(0) * tile.n;
  auto sum = zeros<float>({tile.m, tile.n});
  for (auto k : range(a.size(1))) sum += a.load({row, k}, {tile.m, 1}) * b.load({k, col}, {1, tile.n});
  c.store({row, col}, sum);
}

/// `dot` puts its operands in shared memory, where each element that was read once serves a whole row or column.
void tiled(View<float, 2> c, View<const float, 2> a, View<const float, 2> b, Tiling tile, Precision precision) {
  auto row = program_id(1) * tile.m, col = program_id(0) * tile.n;
  auto sum = zeros<float>({tile.m, tile.n});
  for (auto k : range(0, a.size(1), tile.k)) {
    auto left = a.load({row, k}, {tile.m, tile.k});
    auto right = b.load({k, col}, {tile.k, tile.n});
    sum = dot(left, right, sum, precision);
  }
  c.store({row, col}, sum);
}

}  // namespace

std::span<const Step> steps() {
  constexpr Tiling kTile{128, 128, 32};
  static const std::array kSteps = {
      Step{"naive", {"naive", naive, {.warps = 8, .stages = 1, .tma = false}}, {8, 32, 1}},
      Step{"tiled", {"tiled", tiled, {.warps = 8, .stages = 1, .tma = false, .swizzle = false}}, kTile},
      Step{"swizzled", {"swizzled", tiled, {.warps = 8, .stages = 1, .tma = false}}, kTile},
      Step{"double-buffered", {"double_buffered", tiled, {.warps = 8, .stages = 2, .tma = false}}, kTile},
      Step{"tensor cores", {"tensor_cores", tiled, {.warps = 8, .stages = 3}}, kTile, tf32},
  };
  return kSteps;
}

void Step::launch(const Stream& stream, TensorRef<float, 2> c, TensorRef<const float, 2> a,
                  TensorRef<const float, 2> b) const {
  kernel.launch(stream, {ceil_div(c.size(1), tile.n), ceil_div(c.size(0), tile.m)}, c, a, b, tile, precision);
}

Counts counts_of(const sim::AccessReport& report) {
  using enum sim::AccessKind;
  Counts counts;
  for (const sim::LineAccesses& row : report.lines) {
    counts.bank_conflicts += row.bank_conflicts;
    if (row.kind == GlobalLoad) counts.sectors += row.sectors;
    if (row.kind == SharedLoad) counts.shared_loads += row.requests;
    // An asynchronous copy is a load and a store of one line.
    const auto is_its_store = [&](const auto& other) { return other.kind == SharedStore && other.line == row.line; };
    if (row.kind == GlobalLoad && row.vector_bytes != 0 && std::ranges::none_of(report.lines, is_its_store))
      counts.awaited_bytes += row.bytes;
  }
  return counts;
}

}  // namespace tw::ladder
