// The capture behind tw::Graph.
#include "runtime/backends/cuda/cuda_backend.h"

namespace tw::detail {

std::function<void()> CudaBackend::capture(CUstream stream, const std::function<void()>& work) {
  const Scope scope(*this);
  check(cuda_.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL), "cuStreamBeginCapture");
  CUgraph graph = nullptr;
  try {
    work();
  } catch (...) {
    if (cuda_.cuStreamEndCapture(stream, &graph) == CUDA_SUCCESS) cuda_.cuGraphDestroy(graph);
    throw;
  }
  check(cuda_.cuStreamEndCapture(stream, &graph), "cuStreamEndCapture");

  const RelaxedScope relaxed(*this);
  CUgraphExec made = nullptr;
  const CUresult result = cuda_.cuGraphInstantiateWithFlags(&made, graph, 0);
  // The instance keeps the graph's scratch memory, also while a replay outlives it.
  cuda_.cuGraphDestroy(graph);
  check(result, "cuGraphInstantiateWithFlags");
  const std::shared_ptr<CUgraphExec_st> instance(
      made, [this](CUgraphExec own) { release([&] { cuda_.cuGraphExecDestroy(own); }); });
  return [this, instance, stream] {
    const Scope current(*this);
    check(cuda_.cuGraphLaunch(instance.get(), stream), "cuGraphLaunch");
  };
}

}  // namespace tw::detail
