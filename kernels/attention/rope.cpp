#include <tilewright/kernels/model.h>

#include <algorithm>

#include "kernels/common/tiling.h"

namespace tw::kernels {
namespace {

/// A program has whole heads of up to this size.
constexpr int kLargestWholeHead = 512;

struct Rotation {
  RopePairs layout;
  /// How much of one token a program takes.
  int heads, pairs;
  bool has_positions, has_norm, scatters, is_partial;
};

void rope_kernel(View<void, 3> out, View<const void, 3> in, View<const int32_t, 1> positions,
                 View<const float, 2> table, View<const void, 1> norm, Scalar<float> epsilon, View<const void, 1> rows,
                 Index half, Rotation how) {
  auto token = program_id(0), head = program_id(1) * how.heads, pair = program_id(2) * how.pairs;
  const Index position = how.has_positions ? Index(positions.load({token})) : token;
  const Index row = how.scatters ? rows.load<int64_t>({token}) : token;
  const View<const void, 2> from = in[token];
  Tile<float> factor;
  if (how.has_norm) {
    // In f64 no finite head overflows.
    auto x = from.load<double>({head, 0}, {how.heads, 2 * how.pairs});
    factor = cast<float>(rsqrt(sum(x * x, axis(1), keep_dims) / cast<double>(in.size(2)) + epsilon));
  }
  // `width` elements from `left`, of the `count` that start at `first`.
  const auto part = [&](const Index& first, const Index& count, const Index& left, int width) {
    auto x = from.narrow(1, first, count).load<float>({head, left}, {how.heads, width});
    return how.has_norm ? x * factor * norm.load<float>({first + left}, {width}) : x;
  };
  // A negative position marks padding, which turns by no angle.
  const auto rotate = [&](const Tile<float>& x, const Tile<float>& y) {
    if (how.has_positions)
      device_assert(position < table.size(0), "rope: position {} is outside a table of {}", position, table.size(0));
    auto cos = table.load({position, pair}, {how.pairs}, 1), sin = table.load({position, half + pair}, {how.pairs});
    return std::pair{x * cos - y * sin, x * sin + y * cos};
  };

  if (how.layout == RopePairs::adjacent) {
    auto both = part(0, 2 * half, 2 * pair, 2 * how.pairs);
    auto [x, y] = std::apply(rotate, split(reshape(both, {how.heads, how.pairs, 2})));
    out[row].narrow(1, 0, 2 * half).store({head, 2 * pair}, interleave(x, y));
  } else {
    auto [x, y] = rotate(part(0, half, pair, how.pairs), part(half, half, pair, how.pairs));
    out[row].narrow(1, 0, half).store({head, pair}, x);
    out[row].narrow(1, half, half).store({head, pair}, y);
  }
  if (how.is_partial)
    out[row].store({head, 2 * (half + pair)}, part(2 * half, in.size(2) - 2 * half, 2 * pair, 2 * how.pairs));
  if (how.scatters) device_assert(row < out.size(0), "rotate_heads: row {} is outside {} rows", row, out.size(0));
}

void run(const char* function, const Stream& stream, const TensorRef<void, 3>& out, const TensorRef<const void, 3>& in,
         const Matrix<const float>& table, const RotationOptions& options, const Config& overrides) {
  static const Kernel kernel = chained_kernel("rope", rope_kernel);
  const auto [tokens, heads, size] = in.sizes();
  const int64_t rotated = table.size(1);
  const Vector<const int32_t> positions = options.positions.value_or(Vector<const int32_t>(nullptr, {0}));
  const Vector<const void> norm = options.norm.value_or(Vector<const float>(nullptr, {0}));
  const Vector<const void> rows = options.rows.value_or(Vector<const int32_t>(nullptr, {0}));
  expect_floats(function, {{"out", out.dtype()}, {"in", in.dtype()}, {"norm", norm.dtype()}});
  expect_indices(function, "rows", rows.dtype());
  expect_sizes(function, "out", out.sizes(), {options.rows ? out.size(0) : tokens, heads, size});
  expect_sizes(function, "table", table.sizes(), {options.positions ? table.size(0) : tokens, rotated});
  expect_setting(rotated % 2 == 0 && rotated <= size, function, "table.size(1)", rotated, "even, and at most a head");
  expect_finite_and_not_negative(function, "epsilon", options.epsilon);
  if (options.positions) expect_sizes(function, "positions", positions.sizes(), {tokens});
  if (options.rows) expect_sizes(function, "rows", rows.sizes(), {tokens});
  if (options.norm) {
    expect_sizes(function, "norm", norm.sizes(), {size});
    expect_setting(size <= kLargestWholeHead, function, "in.size(2)", size, "at most 512 with a norm");
  }
  expect_no_overlap(function, {{"out", out}},
                    {{"in", in, options.rows ? nullptr : "out"},
                     {"positions", positions},
                     {"table", table},
                     {"norm", norm},
                     {"rows", rows}});

  // Each thread takes two vectors of eight pairs, and a program takes as many of a token's heads as it can.
  constexpr int kWarpPairs = 512;
  const int64_t pairs = ceil_div(size, 2);
  const int width = extent_for(pairs, 8, kLargestWholeHead / 2), warp_heads = kWarpPairs / width;
  const auto warps = static_cast<int>(std::clamp<int64_t>(ceil_div(heads, warp_heads), 1, 8));
  Config config = overridden({.tile_rows = warps * warp_heads, .tile_cols = width, .warps = warps}, overrides);
  if (options.norm) config.tile_cols = width;
  launch(kernel, stream, {tokens, ceil_div(heads, config.tile_rows), ceil_div(pairs, config.tile_cols)}, config, out,
         in, unspecialized(positions), table, norm, options.epsilon, unspecialized(rows), rotated / 2,
         Rotation{options.pairs, config.tile_rows, config.tile_cols, options.positions.has_value(),
                  options.norm.has_value(), options.rows.has_value(), rotated < size});
}

}  // namespace

void rope(const Stream& stream, TensorRef<void, 3> out, TensorRef<const void, 3> in, Vector<const int32_t> positions,
          Matrix<const float> table, RopePairs pairs, const Config& config) {
  expect_setting(in.size(2) % 2 == 0, "rope", "in.size(2)", in.size(2), "even");
  expect_sizes("rope", "table", table.sizes(), {table.size(0), in.size(2)});
  run("rope", stream, out, in, table, {.pairs = pairs, .positions = positions}, config);
}

void rotate_heads(const Stream& stream, TensorRef<void, 3> out, TensorRef<const void, 3> in, Matrix<const float> table,
                  const RotationOptions& options, const Config& config) {
  run("rotate_heads", stream, out, in, table, options, config);
}

}  // namespace tw::kernels
