// Atomics would sum a token's rows in any order. Here the program of its first row sums them all.
#include <tilewright/kernels/gradients.h>

#include "kernels/common/tiling.h"

namespace tw::kernels {
namespace {

/// A launch takes this many rows, so that each program can compare its token with all of theirs.
constexpr int kBatch = 2048;

template <class T>
void embedding_backward_kernel(View<T, 2> d_table, View<const T, 2> d_out, View<const int32_t, 1> tokens, int width) {
  auto row = cast<int32_t>(program_id(0)), token = tokens.load({program_id(0)});
  device_assert(token >= 0 && token < d_table.size(0), "embedding_backward: token {} is outside a table of {}", token,
                d_table.size(0));
  auto matches = where(tokens.load({0}, {kBatch}, -1) == token, cast<int32_t>(arange(kBatch)), kBatch);
  return_if(min(matches) < row);
  for (auto left : range(0, d_out.size(1), width)) {
    auto total = cast<float>(d_table.load({token, left}, {width}));
    auto next = row;
    while_loop([&] { return next < kBatch; },
               [&] {
                 total += d_out.load({next, left}, {width});
                 next = min(where(matches > next, matches, kBatch));
               });
    d_table.store({token, left}, cast<T>(total));
  }
}

template <class T>
void run(const Stream& stream, Matrix<T> d_table, Matrix<const T> d_out, Vector<const int32_t> tokens,
         const Config& overrides) {
  constexpr const char* kName = "embedding_backward";
  static const Kernel kernel = chained_kernel(kName, embedding_backward_kernel<T>);
  expect_sizes(kName, "d_out", d_out.sizes(), std::array{tokens.size(0), d_table.size(1)});
  expect_no_overlap(kName, {{"d_table", d_table}}, {{"d_out", d_out}, {"tokens", tokens}});
  const Config config = overridden({.tile_cols = extent_for(d_out.size(1), 128, 4096), .warps = 4}, overrides);
  for (int64_t first = 0; first < tokens.size(0); first += kBatch) {
    const int64_t count = std::min<int64_t>(kBatch, tokens.size(0) - first);
    launch(kernel, stream, count, config, d_table, d_out.narrow(0, first, count), tokens.narrow(0, first, count),
           config.tile_cols);
  }
}

}  // namespace

#define TW_DEFINE(T)                                                                      \
  void embedding_backward(const Stream& stream, Matrix<T> d_table, Matrix<const T> d_out, \
                          Vector<const int32_t> tokens, const Config& config) {           \
    run(stream, d_table, d_out, tokens, config);                                          \
  }
TW_FOR_EACH_FLOAT(TW_DEFINE)

}  // namespace tw::kernels
