#include <tilewright/kernels/model.h>

#include "test/kernels/tables.h"

namespace tw::test {
namespace {

using Catch::Contains;
using kernels::Config;
using kernels::RopePairs;

/// Each row of `matrix` as heads of `size`.
template <class T>
TensorRef<T, 3> as_heads(const kernels::Matrix<T>& matrix, int64_t heads, int64_t size) {
  return {matrix.data(), {matrix.size(0), heads, size}, {matrix.stride(0), size * matrix.stride(1), matrix.stride(1)}};
}

double angle_of(int64_t position, int64_t pair, int64_t size, double base) {
  return position * std::pow(base, -2.0 * pair / size);
}

template <class T>
void check_rope(const std::vector<int32_t>& positions, int64_t heads, int64_t size, RopePairs pairs, Layout layout,
                const Config& config = {}) {
  CAPTURE(heads, size, pairs, layout);
  constexpr int kPositions = 12;
  constexpr double kBase = 500;
  const Table x = random_table(std::ssize(positions), heads * size);
  const cli::Expected expected = tabulate(x.rows, x.cols, [&](int64_t row, int64_t col) {
    const int64_t i = col % size, apart = pairs == RopePairs::halves ? size / 2 : 1;
    const bool is_second = i / apart % 2 == 1;
    const double angle =
        angle_of(std::max(positions[row], 0), pairs == RopePairs::halves ? i % apart : i / 2, size, kBase);
    const double own = x(row, col), other = is_second ? x(row, col - apart) : -x(row, col + apart);
    return std::pair{own * std::cos(angle) + other * std::sin(angle),
                     4 * kRounding * (std::abs(own) + std::abs(other))};
  });
  on_each_device([&](Device device) {
    const Operand<T> in(device, x, layout), out(device, x.rows, x.cols, layout);
    const Operand<float> table(device, kPositions, size, layout);
    const Indices places(device, positions);
    kernels::rope_table(device, table.matrix(), kBase);
    for (const Operand<T>& to : {out, in}) {
      kernels::rope(device, as_heads(to.matrix(), heads, size), as_heads(in.matrix(), heads, size), places.vector(),
                    table.matrix(), pairs, config);
      to.expect(expected);
    }
  });
}

}  // namespace

TEST_CASE("rope rotates halves and adjacent pairs, but not at a negative position") {
  const RopePairs pairs = GENERATE(RopePairs::halves, RopePairs::adjacent);
  check_rope<bf16>({11, 0, -1, 3}, 10, 128, pairs, Layout::dense);
  check_rope<f16>({5, 5}, 3, 80, pairs, Layout::padded);
  check_rope<float>({1, INT32_MIN, 9}, 3, 22, pairs, Layout::backward, {.tile_rows = 2, .tile_cols = 4});
  check_rope<float>({}, 3, 2, pairs, Layout::dense);
}

TEST_CASE("rope_table is exact at distant positions", "[large]") {
  constexpr int kPositions = 20000, kSize = 4;
  on_each_device([&](Device device) {
    const Operand<float> table(device, kPositions, kSize);
    kernels::rope_table(device, table.matrix(), 3);
    table.expect(tabulate(kPositions, kSize, [](int64_t position, int64_t col) {
      const double angle = angle_of(position, col % 2, kSize, 3);
      return std::pair{col < 2 ? std::cos(angle) : std::sin(angle), 1e-10};
    }));
  });
}

TEST_CASE("rope refuses wrong sizes, settings and positions") {
  on_each_device([&](Device device) {
    const Operand<float> table(device, random_table(7, 6)), x(device, 2, 6), narrow(device, 2, 5);
    const auto heads = as_heads(x.matrix(), 1, 6), odd = as_heads(x.matrix(), 2, 3);
    const Indices two(device, {0, 1});
    CHECK_THROWS_WITH(kernels::rope(device, odd, odd, two.vector(), table.matrix()), Contains("must be even"));
    CHECK_THROWS_WITH(kernels::rope(device, heads, heads, two.vector(), narrow.matrix()), Contains("`table`"));
    CHECK_THROWS_WITH(kernels::rope_table(device, table.matrix(), 0), Contains("`base` is 0"));
    const Indices beyond(device, {6, 7});
    CHECK_THROWS_WITH((kernels::rope(device, heads, heads, beyond.vector(), table.matrix()), device.synchronize()),
                      Contains("position 7 is outside a table of 7"));
  });
}

}  // namespace tw::test
