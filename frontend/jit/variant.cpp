#include "frontend/jit/variant.h"

#include <fmt/format.h>

#include <utility>

#include "frontend/jit/background.h"
#include "frontend/jit/code_source.h"
#include "frontend/jit/remarks.h"

namespace tw {
namespace detail {
namespace {

Counters process_counters;

}  // namespace

void Trace::record(const Call& call, bool by_launch) {
  const std::lock_guard lock(mutex_);
  if (!ir_.text.empty()) return;
  ir_ = trace_kernel(name_, call);
  is_fresh_ = by_launch;
  count(&Counters::traces);
}

void Trace::check(const Call& call, bool is_gpu) const {
  const std::lock_guard lock(mutex_);
  if (is_gpu && gpu_checks_left_ == 0) return;
  if (!std::exchange(is_fresh_, false)) check_same_trace(name_, call, ir_);
  if (is_gpu) --gpu_checks_left_;
}

void Trace::count(std::atomic<int64_t> Counters::* counter) const {
  ++(*counters_.*counter);
  ++(process_counters.*counter);
}

const Image& Variant::image() {
  const std::lock_guard lock(mutex_);
  if (image_) return *image_;
  if (kernel_error_) throw KernelError(*kernel_error_);
  try {
    Image image = image_of(*this);
    // The general variant is a stand-in, which is known to be slow.
    const bool is_general = !assumptions.empty() && std::ranges::all_of(assumptions, [](const Assumption& each) {
      return each.divisor == 1 && each.range == Assumption::any;
    });
    if (!is_general) check_remarks(trace->name(), image);
    return image_.emplace(std::move(image));
  } catch (const KernelError& error) {
    kernel_error_ = error.what();
    throw;
  }
}

const Image& LoadedVariant::finish() {
  if (const Image* image = image_.load(std::memory_order_acquire)) return *image;
  const std::lock_guard lock(mutex_);
  try {
    const Image& image = variant->image();
    if (backend && !loaded_)
      loaded_ = std::make_unique<LoadedImage>(*backend, image, variant->settings.dependent_launch);
    image_.store(&image, std::memory_order_release);
    return image;
  } catch (...) {
    failed_ = true;
    throw;
  }
}

void LoadedVariant::finish_in_background() {
  if (ready() || queued_.exchange(true)) return;
  run_in_background([weak = weak_from_this()] {
    try {
      if (const auto self = weak.lock()) self->finish();
    } catch (...) {  // NOLINT(bugprone-empty-catch): whoever needs the code calls finish(), and gets the error then
    }
  });
}

}  // namespace detail

CompileCounts compile_counts() { return detail::process_counters.read(); }

bool CompiledKernel::ready() const { return loaded_->ready() || loaded_->has_failed(); }
void CompiledKernel::wait() const { loaded_->finish(); }
const std::string& CompiledKernel::target() const { return loaded_->finish().target; }
const std::string& CompiledKernel::entry() const { return loaded_->finish().entry; }
int CompiledKernel::threads() const { return loaded_->finish().threads; }
int CompiledKernel::shared_bytes() const { return loaded_->finish().shared_bytes; }
const std::vector<std::string>& CompiledKernel::remarks() const { return loaded_->finish().remarks; }

std::optional<Resources> CompiledKernel::resources() const {
  wait();
  return loaded_->resources();
}

int64_t CompiledKernel::resident_programs() const {
  wait();
  if (!loaded_->backend)
    throw LaunchError(
        fmt::format("only a device knows how many programs fit, and kernel '{}' was compiled for '{}'\n"
                    "  give `compile` a tw::Device",
                    entry(), target()));
  return loaded_->resident_programs();
}

std::string CompiledKernel::text(Stage stage) const {
  const detail::Image& image = loaded_->finish();
  if (stage == Stage::ptx && image.target != "interp") return image.code;
  return detail::compile_to_text(loaded_->variant->request(), stage);
}

}  // namespace tw
