#include <tilewright/graph.h>

#include "runtime/backends/cuda/cuda_backend.h"

namespace tw {

Graph::Graph(const Stream& stream, std::function<void()> work) : stream_(stream) {
  if (stream.is_capturing()) throw LaunchError("cannot capture a tw::Graph from a stream that is being captured");
  detail::Backend& backend = detail::Handles::backend(stream.device());
  replay_ = backend.info().is_gpu ? static_cast<detail::CudaBackend&>(backend).capture(stream.native(), work)
                                  : std::move(work);
}

void Graph::replay() const { replay_(); }

}  // namespace tw
