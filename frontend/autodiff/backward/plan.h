// What a backward launch does, as plain data. It holds for one grid and one set of sizes, and for any addresses.
#pragma once

#include <tilewright/backward.h>

#include <array>
#include <span>
#include <variant>
#include <vector>

namespace tw::autodiff {

/// A run-time value that steps name by its index. The forward launch's n values come first, then their n gradients,
/// and then the plan's own numbers and scratch arrays.
struct Operand {
  detail::RunTimeValue value;
  /// A view's sizes, and then its strides.
  std::array<int64_t, 10> extents = {};
  bool is_saved = false;
  /// Where it lies in the launch's scratch memory, if it does.
  std::optional<int64_t> scratch_offset;

  DType dtype() const { return static_cast<DType>(value.dtype); }
  std::span<const int64_t> sizes() const { return std::span(extents).first(value.rank); }
  std::span<const int64_t> strides() const { return std::span(extents).subspan(value.rank, value.rank); }
};

/// Fills a scratch array with zeros.
struct ClearStep {
  int array;
};

struct LaunchStep {
  /// Ends the kernel's name.
  std::string role;
  std::string ir;
  Options options;
  int64_t programs;
  std::vector<int> operands;
};

/// A batch of matrices in an operand: which dimensions are the batch, the rows and the columns, or -1 for no batch.
struct Matrices {
  int array;
  std::array<int, 3> dims;
  std::array<int64_t, 3> sizes;

  Matrices transposed() const { return {array, {dims[0], dims[2], dims[1]}, {sizes[0], sizes[2], sizes[1]}}; }
};

struct MatmulStep {
  Matrices c, a, b;
  bool is_tf32;
};

/// `partials` holds `count` arrays of the gradient's sizes, `pitch` elements apart. With none, the sum is zeros.
struct Sum {
  int gradient, partials = -1;
  int64_t count = 0, pitch = 0;
};

/// Sums share a launch, which takes longer than they do. They agree in type, sizes and count.
struct SumStep {
  static constexpr size_t kMostSums = 3;
  std::vector<Sum> sums;
};

using Step = std::variant<ClearStep, LaunchStep, MatmulStep, SumStep>;

struct Plan {
  /// Those that follow the launch's own.
  std::vector<Operand> operands;
  int64_t scratch_bytes = 0;
  std::vector<Step> steps;
  /// The integer arguments on whose values the plan depends.
  std::vector<std::pair<int, uint64_t>> consulted;
  /// The arguments that the forward kernel writes.
  std::vector<int> outputs;
};

struct Request {
  detail::Callback<> trace;
  std::span<const Operand> operands;
  Grid grid;
  const Options& options;
  const DeviceInfo& device;
};

/// Traces the forward kernel, and derives its backward pass. Throws KernelError if it cannot.
Plan make_plan(const Request& request);

void run_step(const Stream& stream, const MatmulStep& step, std::span<const Operand> operands);
void run_step(const Stream& stream, const SumStep& step, std::span<const Operand> operands);

}  // namespace tw::autodiff
