// What ggml calls a backend: a stream that computes graphs.
#include <tilewright/compiled_kernel.h>
#include <tilewright/graph.h>

#include "frontend/ggml/card.h"
#include "frontend/ggml/plan.h"
#include "frontend/ggml/preparer.h"

namespace tw::ggml {
namespace {

/// A program that runs more graphs than this in turn has each planned again.
constexpr size_t kMostGraphs = 512;

/// Logs the kernels that are loaded while it lives.
class LoadReport {
 public:
  explicit LoadReport(const char* when) : when_(when) {}
  LoadReport(const LoadReport&) = delete;
  LoadReport& operator=(const LoadReport&) = delete;

  ~LoadReport() {
    const CompileCounts now = compile_counts();
    const auto compiled = static_cast<int>(now.compiles - before_.compiles);
    const auto cached = static_cast<int>(now.disk_hits - before_.disk_hits);
    if (compiled + cached > 0)
      GGML_LOG_INFO("Tilewright: %s, %d kernels were compiled and %d came from the cache\n", when_, compiled, cached);
  }

 private:
  const char* when_;
  CompileCounts before_ = compile_counts();
};

/// A long prompt keeps the GPU busy while the host launches, and a CUDA graph would hold its scratch memory.
bool is_bound_by_launches(const std::vector<Step>& steps) {
  return std::ranges::all_of(steps, [](const Step& step) {
    return std::ranges::all_of(step.axes, [](const Axis& axis) {
      const auto& [tensor, dim] = axis.places.front();
      return axis.kind != Axis::Kind::rows || tensor->ne[dim] <= 4 * kFewTokens;
    });
  });
}

class Backend {
 public:
  explicit Backend(Card& card)
      : card_(card), stream_(card.device.create_stream()), constants_(card.device.upload(std::vector{0.0F, 1.0F})) {}
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  ~Backend() { card_.note_graph(this, std::nullopt); }

  static Backend& of(ggml_backend_t handle) { return *static_cast<Backend*>(handle->context); }

  const char* name() const { return card_.name.c_str(); }
  const Stream& stream() const { return stream_; }

  /// Comes before ggml allocates a graph. No result may take the memory of its step's operands, which keeps fused steps
  /// safe and spares the kernels their variants that work in place.
  void optimize(const ggml_cgraph& graph, const ggml_backend_graph_optimize_params& allocator) {
    const std::vector<Step> steps = plan(graph);
    for (const Step& step : steps)
      for (const Read& read : reads_of(step))
        if (!read.tensor->data && !may_run_in_place(step))
          allocator.add_alloc_dep(allocator.user_data, const_cast<ggml_tensor*>(read.tensor),
                                  const_cast<ggml_tensor*>(step.outputs.back()));
    const LoadReport report("to prepare a graph");
    preparer_.prepare(steps, stream_, constants_.data());
  }

  void compute(const ggml_cgraph& graph) {
    if (graph.n_nodes == 0) return;
    const LoadReport report("to run a graph");
    queue(graph);
    card_.note_graph(this, stream_.record());
  }

 private:
  struct Known {
    uint64_t uid = 0;
    std::vector<Step> steps;
    std::optional<Graph> captured = {};
  };

  /// A graph keeps its uid while it stays the same, as it does from token to token. The second time, it is captured.
  void queue(const ggml_cgraph& graph) {
    if (graph.uid == 0) return launch(plan_allocated(graph));
    if (known_.size() == kMostGraphs && !known_.contains(graph.nodes[0])) known_.clear();
    Known& known = known_[graph.nodes[0]];
    if (known.uid != graph.uid) {
      known = {graph.uid, plan_allocated(graph)};
      GGML_LOG_DEBUG("Tilewright: %d nodes run in %zu steps\n", graph.n_nodes, known.steps.size());
    } else if (!known.captured && is_bound_by_launches(known.steps)) {
      known.captured.emplace(stream_, [this, &steps = known.steps] { launch(steps); });
      GGML_LOG_DEBUG("Tilewright: %zu steps are captured in a CUDA graph\n", known.steps.size());
    }
    if (known.captured)
      known.captured->replay();
    else
      launch(known.steps);
  }

  void launch(const std::vector<Step>& steps) const {
    Run run(stream_, constants_.data());
    for (const Step& step : steps) run.launch(step);
  }

  Card& card_;
  Stream stream_;
  Buffer<float> constants_;
  Preparer preparer_;
  /// By their first node, which the next graph in the same place has too.
  std::unordered_map<Node, Known> known_;
};

const ggml_backend_i kBackend{
    .get_name = [](ggml_backend_t handle) { return Backend::of(handle).name(); },
    .free =
        [](ggml_backend_t handle) {
          delete &Backend::of(handle);
          delete handle;
        },
    .set_tensor_async =
        [](ggml_backend_t handle, ggml_tensor* tensor, const void* data, size_t offset, size_t bytes) {
          Backend::of(handle).stream().copy_bytes(static_cast<char*>(tensor->data) + offset, data, bytes);
        },
    .get_tensor_async =
        [](ggml_backend_t handle, const ggml_tensor* tensor, void* data, size_t offset, size_t bytes) {
          Backend::of(handle).stream().copy_bytes(data, static_cast<const char*>(tensor->data) + offset, bytes);
        },
    .synchronize = [](ggml_backend_t handle) { Backend::of(handle).stream().synchronize(); },
    .graph_compute =
        [](ggml_backend_t handle, ggml_cgraph* graph) {
          return or_else(GGML_STATUS_FAILED, [&] { return Backend::of(handle).compute(*graph), GGML_STATUS_SUCCESS; });
        },
    .event_record = [](ggml_backend_t handle,
                       ggml_backend_event_t event) { event_of(event) = Backend::of(handle).stream().record(); },
    .event_wait =
        [](ggml_backend_t handle, ggml_backend_event_t event) {
          if (const std::optional<Event>& recorded = event_of(event)) Backend::of(handle).stream().wait(*recorded);
        },
    // If this fails, computing the graph fails too.
    .graph_optimize =
        [](ggml_backend_t handle, ggml_cgraph* graph, ggml_backend_graph_optimize_params* allocator) {
          or_else(false, [&] { return Backend::of(handle).optimize(*graph, *allocator), true; });
        },
};

}  // namespace

ggml_backend_t make_backend(Card& card) {
  static ggml_guid guid{0x54, 0x77, 0x9e, 0x31, 0xc2, 0x6b, 0x4f, 0x08, 0xa5, 0xd7, 0x13, 0xee, 0x60, 0x8c, 0x2a, 0xb9};
  auto* backend = new Backend(card);
  return new ggml_backend{&guid, kBackend, &card.handle, backend};
}

}  // namespace tw::ggml
