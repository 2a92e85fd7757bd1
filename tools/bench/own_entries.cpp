#include "tools/bench/own_entries.h"

#include <tilewright/python/entries.h>
#include <tilewright/tilewright.h>

#include "docs/examples/llama/layer.h"

namespace tw::bench {
namespace {

using kernels::Matrix;

constexpr int kBlockM = 128, kBlockN = 256, kBlockK = 64;

/// The loop that a new user would write, with no word on order, persistence or clusters.
void plain_matmul_kernel(View<bf16, 2> c, View<const bf16, 2> a, View<const bf16, 2> b) {
  auto row = program_id(1) * kBlockM, col = program_id(0) * kBlockN;
  auto sum = zeros<float>({kBlockM, kBlockN});
  for (auto k : range(0, a.size(1), kBlockK))
    sum = dot(a.load({row, k}, {kBlockM, kBlockK}), b.load({k, col}, {kBlockK, kBlockN}), sum);
  c.store({row, col}, cast<bf16>(sum));
}

void plain_matmul(const Stream& stream, Matrix<bf16> c, Matrix<const bf16> a, Matrix<const bf16> b) {
  static const Kernel kernel("plain_matmul", plain_matmul_kernel, {.warps = 8, .stages = 4});
  kernel.launch(stream, {ceil_div(c.size(1), kBlockN), ceil_div(c.size(0), kBlockM)}, c, a, b);
}

struct PlainLayer {
  kernels::Vector<const bf16> attention_norm;
  Matrix<const bf16> qkv, output;
  kernels::Vector<const bf16> mlp_norm;
  Matrix<const bf16> gate, up, down;
};

void llama_layer(const Stream& stream, Matrix<bf16> out, Matrix<bf16> x, const PlainLayer& w,
                 const kernels::PagedCache<bf16>& cache, const llama::Batch& batch,
                 const llama::Workspace<bf16>& work) {
  llama::run_layer(stream, out, x, {w.attention_norm, {w.qkv}, w.output, w.mlp_norm, w.gate, w.up, w.down, 1e-5F},
                   cache, batch, work);
}

}  // namespace

detail::python::Entries own_entries() {
  using detail::python::entry;
  return {entry("plain_matmul", plain_matmul), entry("llama_layer", llama_layer)};
}

}  // namespace tw::bench
