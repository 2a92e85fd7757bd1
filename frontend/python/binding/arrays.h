// Arrays of any library, through DLPack.
#pragma once

#include <nanobind/ndarray.h>
#include <tilewright/python/caller.h>

#include <optional>

namespace tw::detail::python {

namespace nb = nanobind;

struct ExchangeApi;

/// What `tw.pointer` returns: an array whose strides the kernel handles itself.
struct BarePointer {
  nb::object array;
};

class ImportedArray {
 public:
  /// Empty if `object` is not an array. Throws if it is one that cannot be shared. `first` is the call's first array,
  /// on whose stream the launch runs; it is null for that array itself.
  static std::optional<ImportedArray> from(nb::handle object, const ImportedArray* first);

  /// Only for its memory, whatever its flags say. Empty unless its type has DLPack's exchange API.
  static std::optional<ImportedArray> as_memory(nb::handle object);

  std::byte* data() const { return static_cast<std::byte*>(tensor_.data) + tensor_.byte_offset; }
  nb::handle object() const { return object_; }
  /// The GPU's ordinal, or detail::kHostMemory.
  int memory() const { return memory_; }
  /// The stream on which the array's own library now queues work.
  CUstream_st* current_stream() const;
  /// Whether both are known to have one current stream, without asking for it.
  bool shares_stream_with(const ImportedArray& other) const { return api_ && api_ == other.api_; }
  /// Whether its library has already made the launch's stream wait for the array. `__dlpack__` does, and the exchange
  /// API does not.
  bool is_synchronized() const { return !api_; }
  /// From its lowest element to the end of its highest.
  std::span<std::byte> bytes() const;

  /// Empty if it is not of that type.
  std::optional<Array> as(ArrayType type) const;
  /// Whether it is of that type but for its strides, so that `tw.pointer` would help.
  bool needs_pointer_mark(ArrayType type) const;
  /// As "a read-only array of f32[2, 3]".
  std::string describe() const;

 private:
  bool import_by_exchange_api(nb::handle source);
  bool import_by_protocol(nb::handle source, const ImportedArray* first);
  int64_t stride(int dimension) const;
  bool is_contiguous() const;
  bool has_elements_of(ArrayType type) const;

  nb::object object_;
  nb::dlpack::dltensor tensor_;
  int memory_ = 0;
  bool is_read_only_ = false, is_bare_pointer_ = false;
  // It came either through the exchange API or through `__dlpack__`.
  const ExchangeApi* api_ = nullptr;
  nb::ndarray<nb::ro> exported_;
  CUstream_st* exported_stream_ = nullptr;
};

std::string describe(ArrayType type);

}  // namespace tw::detail::python
