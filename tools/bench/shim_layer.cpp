// The layer of docs/examples/llama, for model_layer.py.
#include "docs/examples/llama/layer.h"
#include "tools/bench/shim.h"

namespace tw::bench {
namespace {

/// The tensors come in the order of the fields. Braces evaluate from left to right.
void run_layer(const Call& call) {
  size_t taken = 0;
  const auto next = [&]() -> const Tensor& { return call[taken++]; };
  const auto vector = [&] { return next().vector<bf16>(); };
  const auto matrix = [&] { return next().matrix<bf16>(); };
  const auto indices = [&] { return next().vector<int32_t>(); };
  const auto indices_if_given = [&] {
    const Tensor& tensor = next();
    return tensor.is_given() ? std::optional(tensor.vector<const int32_t>()) : std::nullopt;
  };
  const auto out = matrix(), x = matrix();
  const llama::LayerWeights<bf16> weights{vector(), matrix(), matrix(), vector(), matrix(), matrix(), matrix()};
  const kernels::PagedCache<bf16> cache{next().view<bf16, 4>(), next().view<bf16, 4>(), next().matrix<int32_t>()};
  const llama::Batch batch{indices(), indices(), indices_if_given(), indices(), next().matrix<float>()};
  const llama::Workspace<bf16> work{matrix(), matrix(), matrix(), matrix(), matrix()};
  llama::run_layer(call.stream, out, x, weights, cache, batch, work);
}

const Entry kLayer("llama_layer", run_layer);

}  // namespace
}  // namespace tw::bench
