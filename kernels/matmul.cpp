#include "kernels/tiling.h"

namespace tw::kernels {
namespace {

/// Rows of tiles that programs walk together, so that they share operands in the L2 cache.
constexpr int kGroup = 8;

struct Tiling {
  int m, n, k;
};

template <class T>
void matmul_kernel(View<T, 2> c, View<const T, 2> a, View<const T, 2> b, Tiling tile, Precision precision) {
  auto place = grouped_order(program_id(0), ceil_div(c.size(0), tile.m), ceil_div(c.size(1), tile.n), kGroup);
  auto row = place.row * tile.m, col = place.col * tile.n;
  auto sum = zeros<float>({tile.m, tile.n});
  for (auto k : range(0, a.size(1), tile.k))
    sum = dot(a.load({row, k}, {tile.m, tile.k}), b.load({k, col}, {tile.k, tile.n}), sum, precision);
  c.store({row, col}, cast<T>(sum));
}

int64_t tile_count(int64_t m, int64_t n, const Config& config) {
  return ceil_div(m, config.tile_rows) * ceil_div(n, config.tile_cols);
}

/// Whether every row, or every column, is made of whole 16-byte vectors.
template <class T>
bool has_vectors(const Matrix<T>& matrix) {
  const int dense = matrix.stride(1) == 1 ? 1 : 0;
  const auto bytes =
      reinterpret_cast<std::uintptr_t>(matrix.data()) | (matrix.size(dense) | matrix.stride(1 - dense)) * sizeof(T);
  return matrix.stride(dense) == 1 && bytes % 16 == 0;
}

/// The largest tile that the device can hold and that gives every multiprocessor work.
Config matmul_config(int64_t m, int64_t n, int element_bytes, bool on_tensor_cores, bool in_vectors,
                     const DeviceInfo& device) {
  // Matrices that move an element at a time take many more registers on their way.
  const int line = (in_vectors ? 128 : 64) / element_bytes;
  const std::array<Config, 3> by_size =
      on_tensor_cores ? std::array<Config, 3>{{{128, 256, line, 8, 3},
                                               {128, 128, 64 / element_bytes, in_vectors ? 4 : 8, 4},
                                               {64, 64, line, 4, 4}}}
                      : std::array<Config, 3>{{{128, 128, 16, 8, 3}, {64, 128, 16, 4, 3}, {64, 64, 16, 4, 3}}};
  if (m <= 32) return {extent_for(m, 16, 32), 64, on_tensor_cores ? 2 * line : 16, 4, 4};
  for (const Config& config : by_size) {
    const int bytes = (config.tile_rows + config.tile_cols) * config.tile_depth * config.stages * element_bytes;
    const bool is_filled = 2 * m > config.tile_rows && 2 * n > config.tile_cols;
    const bool has_registers = in_vectors || config.tile_cols <= 128;
    if (bytes <= device.shared_bytes && is_filled && has_registers &&
        4 * tile_count(m, n, config) >= 3 * int64_t{device.multiprocessors})
      return config;
  }
  return by_size.back();
}

template <class T>
void run(const Stream& stream, Matrix<T> c, Matrix<const T> a, Matrix<const T> b, Precision precision,
         const Config& overrides) {
  static const Kernel kernel("matmul", matmul_kernel<T>);
  const int64_t m = a.size(0), n = b.size(1);
  expect_sizes("matmul", "b", b.sizes(), std::array{a.size(1), n});
  expect_sizes("matmul", "c", c.sizes(), std::array{m, n});
  if (m > 0 && n > 0 && a.size(1) > 0 && (c.data() == a.data() || c.data() == b.data()))
    throw LaunchError("tw::kernels::matmul cannot work in place");
  const bool on_tensor_cores = sizeof(T) == 2 || precision == tf32;
  const Config config =
      overridden(matmul_config(m, n, sizeof(T), on_tensor_cores, has_vectors(a) && has_vectors(b) && has_vectors(c),
                               stream.device().info()),
                 overrides);
  launch(kernel, stream, tile_count(m, n, config), config, c, a, b,
         Tiling{config.tile_rows, config.tile_cols, config.tile_depth}, precision);
}

}  // namespace

void matmul(const Stream& stream, Matrix<f16> c, Matrix<const f16> a, Matrix<const f16> b, const Config& config) {
  run(stream, c, a, b, Precision::exact, config);
}

void matmul(const Stream& stream, Matrix<bf16> c, Matrix<const bf16> a, Matrix<const bf16> b, const Config& config) {
  run(stream, c, a, b, Precision::exact, config);
}

void matmul(const Stream& stream, Matrix<float> c, Matrix<const float> a, Matrix<const float> b, const Config& config) {
  run(stream, c, a, b, Precision::exact, config);
}

void matmul_tf32(const Stream& stream, Matrix<float> c, Matrix<const float> a, Matrix<const float> b,
                 const Config& config) {
  run(stream, c, a, b, tf32, config);
}

}  // namespace tw::kernels
