// One call of a library kernel: its arguments, and what its outputs must become.
#pragma once

#include <tilewright/buffer.h>

#include <cmath>

#include "tools/tw/errors.h"
#include "tools/tw/registry/registry.h"
#include "tools/tw/registry/values.h"

namespace tw::cli {

/// Gives an element from its row-major index, so that the host keeps no copy of an array.
using Generator = std::function<double(int64_t index)>;

/// The numbers of some rows of a table.
using Rows = std::vector<int64_t>;

Rows rows_from(int64_t first, int64_t count);

/// A contiguous matrix on the device. The kernel may see it in another shape, but its tables keep the first.
class Array : public ArrayRef {
 public:
  int64_t rows = 0, cols = 0;

  Array reshaped(const std::vector<int64_t>& shape) const;
  /// With two dimensions exchanged.
  Array transposed(int a = 0, int b = 1) const;

  /// What it held before any launch.
  Table initial() const { return initial(rows_from(0, rows)); }
  Table initial(const Rows& which) const;
  /// What it holds now.
  Table download(const Rows& which) const;

 private:
  friend class Problem;

  Buffer<std::byte> buffer_;
  Generator generator_;
};

class Problem {
 public:
  Problem(Settings settings, std::optional<Device> device) : settings_(std::move(settings)), device_(device) {}

  /// The size of the arrays so far. A kernel that touches some of them twice, or only in part, corrects it.
  double bytes = 0;
  /// 0 for a kernel that is bound by memory.
  double flops = 0;

  const std::string& choice(std::string_view setting) const;
  /// Throws UsageError if it is outside the limits.
  int64_t size(std::string_view setting, int64_t least = 0, int64_t most = kMostElements) const;
  double real(std::string_view setting) const;
  const kernels::Config& config() const { return settings_.config; }
  DType dtype(std::string_view setting = "dtype") const;

  /// Uniform in [-2, 2), and different at each call.
  Generator random();
  /// Random, and of `dtype()` by default. An output starts so too, which shows an element that was left unwritten.
  /// Types of 8 bits get whole numbers from -4 to 4, whose sums are exact even on fp8 tensor cores.
  Array matrix(int64_t rows, int64_t cols, std::optional<DType> type = {});
  Array matrix(int64_t rows, int64_t cols, DType type, Generator generator);
  Array vector(int64_t count, std::optional<DType> type = {}) { return matrix(1, count, type).reshaped({count}); }
  Array vector(int64_t count, DType type, Generator generator) {
    return matrix(1, count, type, std::move(generator)).reshaped({count});
  }
  /// Random `int32_t` that are less than the value of a setting.
  Array indices(int64_t count, std::string_view limit);

  /// The arguments of the kernel's declaration, defaults included. The Config is added from the settings.
  void pass(std::vector<Value> positional, Keywords keywords = {});

  /// `reference` gives all of an output, and runs only when the result is checked.
  void expect(const Array& out, std::function<Expected()> reference);
  /// The same for only some rows, which `choose` gives.
  void expect_rows(const Array& out, std::function<Rows()> choose, std::function<Expected(const Rows&)> reference);
  /// For an output each row of which takes `cost` multiplications: of a large one, 64 or more rows are checked.
  void expect_rows(const Array& out, int64_t cost, std::function<Expected(const Rows&)> reference);

  void launch(const LibraryKernel& kernel, const Stream& stream) const { call(kernel.overloads, stream, arguments_); }
  Comparison check() const;

 private:
  Settings settings_;
  std::optional<Device> device_;
  std::vector<Buffer<std::byte>> buffers_;
  uint64_t seed_ = 0, last_address_ = 0;
  Arguments arguments_;
  std::vector<std::function<Comparison()>> checks_;
};

/// Beyond this many multiplications a reference would take longer than the simulator.
inline constexpr int64_t kMostMultiplications = int64_t{1} << 28;

/// Throws UsageError if it is more than kMostElements.
int64_t product_of(std::initializer_list<int64_t> sizes);

/// An exact element of a result, and how far from it f32 arithmetic may end.
struct Bounded {
  double exact, slack = 0;
};

Expected tabulate(int64_t rows, int64_t cols, const std::function<Bounded(int64_t row, int64_t col)>& element);

}  // namespace tw::cli
