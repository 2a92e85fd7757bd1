// A kernel that Triton's front end has made, for `tilewright.triton` and `tw`.
#pragma once

#include <tilewright/compiled_kernel.h>
#include <tilewright/grid.h>
#include <tilewright/options.h>
#include <tilewright/types.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace tw::detail {

/// What a tensor descriptor does beside naming an array. TTIR does not say it of one that the host makes.
struct DescriptorMode {
  bool pads_with_nan = false, rounds_to_tf32 = false;
};

struct TritonSource {
  /// TTIR, and its name for errors that have no Python line.
  std::string text, file;
  Options options = {};
  /// Of the descriptors among the parameters, in order. Any that are missing have the default.
  std::vector<DescriptorMode> descriptors = {};
  /// Triton's `launch_cooperative_grid`.
  bool is_cooperative = false;
};

/// `metadata` is the JSON in which Triton keeps a kernel's `num_warps`, `num_stages` and other options.
TW_API TritonSource triton_source(std::string text, std::string file, const std::string& metadata);

/// A parameter that is not a `constexpr`. A tensor descriptor is its base, then its sizes, then its strides.
struct TritonParameter {
  std::string name;
  /// Of the scalar or the element. TTIR has no unsigned types.
  DType dtype;
  bool is_pointer = false, is_written = false;
  /// Triton has specialised the kernel on this.
  bool is_multiple_of_16 = false;
  /// A descriptor's last size.
  bool is_row_length = false;
};

/// The addresses `[begin, end)`.
struct Bytes {
  std::uint64_t begin = 0, end = 0;
};

struct TritonArgument {
  /// An address, or a scalar's bits with zeros above them.
  std::uint64_t bits = 0;
  /// The elements of a pointer's tensor.
  Bytes tensor = {};
};

struct TritonLaunch {
  CUstream_st* stream;
  Grid grid;
  /// One for each parameter.
  const TritonArgument* arguments;
  /// All that a parameter may reach: its tensor's storage. It is asked for only if the kernel could leave the tensor.
  std::function<Bytes(std::size_t parameter)> storage_of;
  /// Runs its argument, which may take long, as a compile does. A caller can release a lock meanwhile.
  std::function<void(const std::function<void()>&)> run_slowly;
};

/// What the variant for the usual launch is like.
struct TritonCode {
  std::string ptx;
  std::vector<std::string> remarks;
  int threads = 0, shared_bytes = 0;
};

/// Any thread may use it.
class TW_API TritonKernel {
 public:
  /// Throws KernelError, with the Python line, for what Tilewright does not support.
  explicit TritonKernel(TritonSource source);
  ~TritonKernel();

  const TritonSource& source() const;
  const std::vector<TritonParameter>& parameters() const;

  /// The usual launch has tensors that do not overlap, and indices that fit in 32 bits.
  TritonCode compile(const std::string& target) const;
  /// Loads the variant for the usual launch. Only a GPU knows its resources.
  std::optional<Resources> load(const Device& device) const;
  void launch(const Device& device, const TritonLaunch& launch) const;
  /// The first load on a GPU may double them, if the kernel spills.
  int warps() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace tw::detail
