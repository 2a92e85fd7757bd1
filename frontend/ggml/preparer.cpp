#include "frontend/ggml/preparer.h"

#include <tilewright/warm_up.h>

#include "frontend/ggml/plan.h"

namespace tw::ggml {
namespace {

/// llama.cpp pads the keys in use to a multiple of this.
constexpr int64_t kKeyStep = 256;
/// A quantised cache is rotated by a matmul with a row for each head of each token. So rows are tried in odd steps of
/// about one in this many.
constexpr int64_t kFineRows = 2048;

int64_t size_of(const Axis& axis) { return axis.places.front().first->ne[axis.places.front().second]; }

std::vector<Node> tensors_of(const Step& step) {
  std::vector<Node> tensors = step.outputs;
  for (const Read& read : reads_of(step)) tensors.push_back(read.tensor);
  return tensors;
}

/// The layers of a model have the same descriptions.
std::vector<int64_t> description_of(const Step& step) {
  std::vector<int64_t> numbers;
  for (const std::vector<Node>* nodes : {&step.fused, &step.outputs})
    for (const Node node : *nodes) {
      numbers.push_back(node->op);
      numbers.insert(numbers.end(), std::begin(node->op_params), std::end(node->op_params));
    }
  for (const Node tensor : tensors_of(step)) {
    numbers.push_back(std::ranges::count(step.narrowed, tensor) > 0 ? GGML_TYPE_BF16 : tensor->type);
    for (int dim = 0; dim < GGML_MAX_DIMS; ++dim) {
      const auto has_it = [&](const Axis& axis) { return std::ranges::count(axis.places, std::pair(tensor, dim)) > 0; };
      numbers.push_back(std::ranges::any_of(step.axes, has_it) ? -1 : tensor->ne[dim]);
    }
  }
  return numbers;
}

/// From the greatest down, so that the pool of scratch memory grows once.
std::vector<int64_t> values_of(Axis::Kind kind, int64_t most) {
  const int64_t unit = kind == Axis::Kind::keys ? kKeyStep : 1;
  std::vector<int64_t> values{most};
  for (int64_t units = ceil_div(most, unit); units > 1;) {
    // The last 16 have every divisor that a kernel may be specialised on.
    if (kind == Axis::Kind::rows || units <= 16)
      units -= units / kFineRows | 1;
    else
      units = std::max<int64_t>(units * 3 / 4, 16);
    values.push_back(units * unit);
  }
  return values;
}

/// A step with stand-ins for its tensors, whose sizes it varies.
class Rehearsal {
 public:
  Rehearsal(const Step& step, const Stream& stream, const float* constants) : step_(step), run_(stream, constants) {
    // Far apart, and never touched.
    constexpr uintptr_t kSpacing = uintptr_t{1} << 40;
    std::unordered_map<Node, uintptr_t> addresses;
    for (const Node tensor : tensors_of(step)) {
      ggml_tensor& own = run_.substitutes.emplace(tensor, *tensor).first->second;
      const Node whole = tensor->view_src ? tensor->view_src : tensor;
      const uintptr_t address = addresses.emplace(whole, (addresses.size() + 1) * kSpacing).first->second;
      if (!own.data) own.data = reinterpret_cast<void*>(address + tensor->view_offs);
    }
  }

  void run() {
    sweep(std::ssize(step_.axes) - 1, 1);
    if (!may_run_in_place(step_)) return;
    const Node node = step_.outputs.back();
    run_.substitutes.at(node).data = run_[node->src[0]].data;
    sweep(std::ssize(step_.axes) - 1, 1);
  }

 private:
  /// Launches the step with all values of the axes up to `last`, which may be `growth` times its present size.
  void sweep(int64_t last, int64_t growth) {
    if (last < 0) {
      run_.forget_shared();
      return run_.launch(step_);
    }
    const Axis& axis = step_.axes[last];
    for (const int64_t value : values_of(axis.kind, size_of(axis) * growth)) {
      for (const auto& [tensor, dim] : axis.places)
        if (const auto found = run_.substitutes.find(tensor); found != run_.substitutes.end())
          found->second.ne[dim] = value;
      sweep(last - 1, axis.kind == Axis::Kind::sequences && value == 1 ? size_of(axis) : 1);
    }
  }

  const Step& step_;
  Run run_;
};

/// To see what fits, llama.cpp makes graphs of a model whose weights have a buffer and no memory.
bool is_dry(const Step& step) {
  return std::ranges::any_of(tensors_of(step), [](Node tensor) { return tensor->buffer && !tensor->data; });
}

}  // namespace

// With flash attention off, the scores are the largest tensor by far.
bool may_run_in_place(const Step& step) { return step.outputs.back()->op == GGML_OP_SOFT_MAX; }

void Preparer::prepare(const std::vector<Step>& steps, const Stream& stream, const float* constants) {
  if (std::ranges::any_of(steps, is_dry)) return;
  std::vector<const Step*> unseen;
  for (const Step& step : steps) {
    if (!has_work(step)) continue;
    const auto [entry, is_new] = prepared_.try_emplace(description_of(step), step.axes.size());
    std::vector<int64_t>& greatest = entry->second;
    greatest.resize(std::max(greatest.size(), step.axes.size()));
    bool has_grown = is_new;
    for (size_t i = 0; i < step.axes.size(); ++i) {
      has_grown |= size_of(step.axes[i]) > greatest[i];
      greatest[i] = std::max(greatest[i], size_of(step.axes[i]));
    }
    if (has_grown) unseen.push_back(&step);
  }
  if (unseen.empty()) return;
  warm_up([&] {
    for (const Step* step : unseen) Rehearsal(*step, stream, constants).run();
  });
}

}  // namespace tw::ggml
