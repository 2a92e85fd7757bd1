// The names that the statements on each page of the manual take for granted.
#pragma once

#include <tilewright/kernels.h>
#include <tilewright/kernels/attention_with.h>
#include <tilewright/kernels/matmul.h>
#include <tilewright/kernels/quantized.h>
#include <tilewright/kernels/sampling.h>
#include <tilewright/tilewright.h>

#include <cstdio>

namespace tw::test {

struct AnyPage {
  Device device;
  Stream stream;
  int rows, cols, m, n, k;
  float *out, *in;
};

struct RuntimePage : AnyPage {
  static void softmax(Ptr<float> out, Ptr<const float> in, Index cols, int width);
};

struct TuningPage : AnyPage {
  struct Tiling {
    int m, n, k;
  };
  template <class T>
  static void matmul(View<float, 2> c, View<const T, 2> a, View<const T, 2> b, Tiling tile);

  Kernel<void(Ptr<float>, Ptr<const float>, Index)> kernel;
  Grid grid;
  TensorRef<float, 2> c;
  TensorRef<bf16, 2> a, b;
};

struct KernelsPage : AnyPage {
  int row_stride;
  TensorRef<bf16, 2> c, a, b;
  TensorRef<const bf16, 1> bias;
};

struct AttentionPage {
  Stream stream;
  TensorRef<bf16, 4> out, q, k, v, d_out, d_q, d_k, d_v;
  TensorRef<float, 3> lse;
  const float* slopes;
  TensorRef<float, 1> learnt_slopes, d_slopes;
  kernels::PagedCache<bf16> cache;
  TensorRef<bf16, 3> new_out, new_q, new_k, new_v;
  TensorRef<std::int32_t, 1> sequences, positions, lengths, query_starts;
  TensorRef<bf16, 4> latent_pages;
  TensorRef<std::int32_t, 2> page_table;
};

struct ModelPage : AnyPage {
  TensorRef<float, 2> logits;
  TensorRef<std::int32_t, 1> tokens, steps, positions, lengths, top_ks;
  TensorRef<std::int64_t, 1> seeds;
  TensorRef<float, 1> temperatures, presences;
  TensorRef<std::int32_t, 2> history, experts;
  TensorRef<float, 2> weights, router_logits, residual;
  TensorRef<bf16, 2> x, hidden, results;
  TensorRef<bf16, 3> up, down;
  kernels::ExpertSlots slots;
};

struct WeightsPage : AnyPage {
  const void* tensor_data;
  int tokens, ggml_type;
  kernels::Weights up_weights, gate_weights, down_weights;
  TensorRef<float, 1> gains;
  f16 *x, *y, *xs, *ys;
  TensorRef<bf16, 2> layer_in, hidden, expert_outs;
  TensorRef<bf16, 3> up, down;
  TensorRef<std::int32_t, 1> starts, token_of, order;
  TensorRef<float, 1> gates;
};

struct ShippingPage : AnyPage {
  void prefill(const Stream&, int) {}
  void decode(const Stream&, int) {}
};

using SchedulingPage = TuningPage;

}  // namespace tw::test
