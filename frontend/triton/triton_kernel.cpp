// The choice of a variant for each launch of a Triton kernel. Triton has specialised it on alignment already, so what
// is left is which tensors overlap, and whether the indices fit.
#include <tilewright/detail/handles.h>
#include <tilewright/detail/triton_kernel.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>
#include <list>

#include "frontend/explain/explain.h"
#include "frontend/triton/imported_kernel.h"

namespace tw::detail {
namespace {

/// What follows from a launch's grid and integers. Most launches of a kernel repeat those of an earlier one.
struct Shape {
  Dimensions grid = {};
  /// With zeros for pointers and floats.
  std::vector<uint64_t> integers;
  /// Empty if an index may wrap.
  std::optional<IndexLevels> levels;
  /// For each pointer, its accesses if it were `kOrigin`. Empty if they are not all known.
  std::vector<AddressRange> reached;
};

constexpr uint64_t kOrigin = uint64_t{1} << 62;

bool implies(const std::optional<IndexLevels>& actual, const std::optional<IndexLevels>& assumed) {
  if (!actual || !assumed) return !actual && !assumed;
  return std::ranges::equal(*actual, *assumed, std::greater_equal());
}

}  // namespace

class TritonKernel::State {
 public:
  explicit State(TritonSource source) : kernel(std::move(source)), usual_(kernel.usual_assumptions()) {}

  /// Compiles the variant if it is new. `backend` may be null.
  LoadedVariant& variant(const std::string& target, Backend* backend, std::span<const Assumption> assumptions,
                         std::optional<IndexLevels> levels) {
    const std::lock_guard compiling(compile_mutex_);
    std::shared_ptr<Variant> compiled;
    for (const Entry& entry : entries_) {
      if (entry.loaded->variant->target != target ||
          !std::ranges::equal(entry.loaded->variant->assumptions, assumptions))
        continue;
      if (implies(levels, entry.levels)) {
        if (entry.loaded->backend == backend) return *entry.loaded;
        compiled = entry.loaded->variant;
        levels = entry.levels;
      } else if (levels && entry.levels && !compiled) {
        // What has failed once is not assumed again, so the variants stay few.
        std::ranges::transform(*levels, *entry.levels, levels->begin(), std::ranges::min);
      }
    }
    auto loaded = std::make_shared<LoadedVariant>(
        compiled ? compiled : kernel.compile(target, assumptions, levels, warps), backend);
    loaded->finish();
    if (backend && backend->info().is_gpu && !std::exchange(has_weighed_warps_, true)) {
      loaded = widened_if_it_spills(loaded, levels);
      warps = loaded->variant->settings.warps;
    }
    const std::lock_guard lock(mutex_);
    return *entries_.emplace_back(loaded, std::move(levels)).loaded;
  }

  LoadedVariant& usual_variant(const std::string& target, Backend* backend) {
    return variant(target, backend, usual_, kernel.bounds.wanted());
  }

  void launch(const Device& device, const TritonLaunch& launch) {
    const std::optional<Dimensions> grid = checked_grid(launch.grid);
    if (!grid) return;
    const size_t count = kernel.parameters.size();
    PerArgument<uint64_t> word_storage;
    PerArgument<Assumption> assumption_storage;
    const std::span words(word_storage.each.data(), count);
    const std::span assumptions(assumption_storage.each.data(), count);
    for (size_t i = 0; i < count; ++i) {
      words[i] = launch.arguments[i].bits;
      assumptions[i] = usual_[i];
      if (kernel.parameters[i].is_row_length) assumptions[i].divisor = 1 << std::countr_zero(words[i] | 16);
    }
    const std::shared_ptr<const Shape> shape = shape_of(*grid, words);
    add_aliases(launch, *shape, assumptions);
    Backend* backend = &Handles::backend(device);
    LoadedVariant* loaded = find(backend, assumptions, shape->levels);
    if (loaded && backend->info().is_gpu) return loaded->launch(launch.stream, *grid, words);
    launch.run_slowly([&] {
      if (!loaded) {
        loaded = &variant(target_of(device), backend, assumptions, shape->levels);
        explain(*loaded->variant, device, launch, *grid, words);
        const std::lock_guard lock(mutex_);
        std::ranges::find(entries_, loaded, [](const Entry& entry) { return entry.loaded.get(); })->has_run = true;
      }
      loaded->launch(launch.stream, *grid, words);
    });
  }

  const ImportedKernel kernel;
  std::atomic<int> warps = resolve(kernel.source.options, {}).warps;

 private:
  /// Twice the warps have twice the registers. Only inline assembly could tell the difference, or a grid that has to be
  /// resident at once.
  std::shared_ptr<LoadedVariant> widened_if_it_spills(const std::shared_ptr<LoadedVariant>& narrow,
                                                      const std::optional<IndexLevels>& levels) const {
    constexpr int kNearLimit = 250, kManyBytes = 128;
    const Resources before = narrow->resources().value_or(Resources());
    const Variant& variant = *narrow->variant;
    const std::string& code = narrow->finish().code;
    if (before.spill_bytes == 0 || kernel.source.is_cooperative || before.registers < kNearLimit ||
        (code.find("mma.sync") == std::string::npos && code.find("wgmma.") == std::string::npos) ||
        kernel.source.text.find("tt.elementwise_inline_asm") != std::string::npos)
      return narrow;
    try {
      const auto wide = std::make_shared<LoadedVariant>(
          kernel.compile(variant.target, variant.assumptions, levels, 2 * variant.settings.warps), narrow->backend);
      wide->finish();
      const Resources after = wide->resources().value_or(before);
      // Warps that repeat each other's work need as many registers as before.
      const bool helps = after.spill_bytes < before.spill_bytes &&
                         (after.registers < kNearLimit || before.spill_bytes - after.spill_bytes >= kManyBytes);
      return helps ? wide : narrow;
    } catch (const KernelError&) {
      return narrow;
    }
  }

  struct Entry {
    Entry(std::shared_ptr<LoadedVariant> loaded, std::optional<IndexLevels> levels)
        : loaded(std::move(loaded)), levels(std::move(levels)) {}

    std::shared_ptr<LoadedVariant> loaded;
    std::optional<IndexLevels> levels;
    bool has_run = false;
  };

  LoadedVariant* find(Backend* backend, std::span<const Assumption> assumptions,
                      const std::optional<IndexLevels>& levels) {
    const std::lock_guard lock(mutex_);
    for (const Entry& entry : entries_)
      if (entry.has_run && entry.loaded->backend == backend &&
          std::ranges::equal(entry.loaded->variant->assumptions, assumptions) && implies(levels, entry.levels))
        return entry.loaded.get();
    return nullptr;
  }

  std::shared_ptr<const Shape> shape_of(const Dimensions& grid, std::span<const uint64_t> words) {
    PerArgument<uint64_t> storage;
    const std::span integers(storage.each.data(), words.size());
    uint64_t hash = grid[0] + (uint64_t{grid[1]} << 24) + (uint64_t{grid[2]} << 44);
    for (size_t i = 0; i < words.size(); ++i) {
      const TritonParameter& parameter = kernel.parameters[i];
      integers[i] = parameter.is_pointer ? kOrigin : is_float(parameter.dtype) ? 0 : words[i];
      hash = (std::rotl(hash, 23) ^ integers[i]) * 0x9e37'79b9'7f4a'7c15;
    }
    const std::lock_guard lock(mutex_);
    std::shared_ptr<const Shape>& slot = shapes_[hash >> (64 - kShapeBits)];
    if (slot && slot->grid == grid && std::ranges::equal(slot->integers, integers)) return slot;
    Shape shape{grid, {integers.begin(), integers.end()}, kernel.bounds.wanted()};
    if (!kernel.bounds.lower(*shape.levels, grid, integers)) shape.levels.reset();
    if (const ReachBounds bounds(kernel.reach, grid, integers); shape.levels && bounds.is_complete())
      for (size_t i = 0; i < words.size(); ++i) shape.reached.push_back(bounds.widen(i, {kOrigin, kOrigin}));
    return slot = std::make_shared<const Shape>(std::move(shape));
  }

  /// All that the launch may touch through a pointer.
  static AddressRange range_of(const TritonLaunch& launch, const Shape& shape, size_t parameter) {
    const auto& [address, tensor] = launch.arguments[parameter];
    AddressRange range{0, UINT64_MAX};
    if (!shape.reached.empty()) {
      const AddressRange reached = shape.reached[parameter];
      range = {address - std::min(address, kOrigin - reached.begin), address + (reached.end - kOrigin)};
      if (range.begin >= tensor.begin && range.end <= tensor.end) return range;
    }
    const Bytes storage = launch.storage_of(parameter);
    return {std::max(range.begin, storage.begin), std::min(range.end, storage.end)};
  }

  void add_aliases(const TritonLaunch& launch, const Shape& shape, std::span<Assumption> assumptions) const {
    struct Pointer {
      uint64_t begin, end;
      uint16_t word;
    };
    std::array<Pointer, kMaxFlatArguments> storage;
    size_t count = 0;
    for (size_t word = 0; word < assumptions.size(); ++word) {
      if (!kernel.parameters[word].is_pointer || launch.arguments[word].bits == 0) continue;
      const AddressRange range = range_of(launch, shape, word);
      storage[count++] = {range.begin, range.end, static_cast<uint16_t>(word)};
    }
    const std::span pointers(storage.data(), count);
    const auto group_of = [&](const Pointer& pointer) -> uint16_t {
      return assumptions[pointer.word].alias != 0 ? assumptions[pointer.word].alias : pointer.word + 1;
    };
    for (const Pointer& written : pointers) {
      if (!kernel.parameters[written.word].is_written) continue;
      for (const Pointer& other : pointers) {
        if (&other == &written || !AddressRange{written.begin, written.end}.overlaps({other.begin, other.end}))
          continue;
        const uint16_t first = group_of(written), second = group_of(other);
        for (const Pointer& each : pointers)
          if (group_of(each) == first || group_of(each) == second)
            assumptions[each.word].alias = std::min(first, second);
      }
    }
  }

  void explain(const Variant& variant, const Device& device, const TritonLaunch& launch, const Dimensions& grid,
               std::span<const uint64_t> words) const {
    std::vector<RunTimeValue> values;
    for (const TritonParameter& parameter : kernel.parameters) {
      const auto& [bits, tensor] = launch.arguments[values.size()];
      values.push_back({.bits = bits,
                        .known_bytes = tensor.begin == bits ? static_cast<int64_t>(tensor.end - bits) : -1,
                        .dtype = static_cast<int>(parameter.dtype),
                        .element_bytes = size_of(parameter.dtype),
                        .parameter = static_cast<int>(values.size()),
                        .is_pointer = parameter.is_pointer,
                        .writable = parameter.is_written});
    }
    const auto no_trace = [] {};
    Call call(no_trace);
    call.values = values.data();
    call.value_count = static_cast<int>(values.size());
    explain::launch_if_asked(variant,
                             {launch.stream ? Stream(device, launch.stream) : Stream(device), grid, call, words});
  }

  static constexpr int kShapeBits = 6;

  const std::vector<Assumption> usual_;
  /// The second is never held while compiling. `entries_` changes only under both.
  std::mutex compile_mutex_, mutex_;
  std::list<Entry> entries_;
  bool has_weighed_warps_ = false;
  std::array<std::shared_ptr<const Shape>, 1 << kShapeBits> shapes_;
};

TritonKernel::TritonKernel(TritonSource source) : state_(std::make_unique<State>(std::move(source))) {}
TritonKernel::~TritonKernel() = default;

const TritonSource& TritonKernel::source() const { return state_->kernel.source; }
const std::vector<TritonParameter>& TritonKernel::parameters() const { return state_->kernel.parameters; }

int TritonKernel::warps() const { return state_->warps; }

TritonCode TritonKernel::compile(const std::string& target) const {
  const Image& image = state_->usual_variant(target, nullptr).finish();
  return {image.code, image.remarks, image.threads, image.shared_bytes};
}

std::optional<Resources> TritonKernel::load(const Device& device) const {
  return state_->usual_variant(target_of(device), &Handles::backend(device)).resources();
}

void TritonKernel::launch(const Device& device, const TritonLaunch& launch) const { state_->launch(device, launch); }

}  // namespace tw::detail
