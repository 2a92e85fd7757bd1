// Arrays of any library, through DLPack.
#pragma once

#include <nanobind/ndarray.h>
#include <tilewright/python/caller.h>

#include <optional>

namespace tw::detail::python {

namespace nb = nanobind;

struct ExchangeApi;

class ImportedArray {
 public:
  /// Empty if `object` is no array. Throws nb::python_error if it is one that cannot be shared.
  static std::optional<ImportedArray> from(nb::handle object);

  nb::handle object() const { return object_; }
  /// The GPU's ordinal, or detail::kHostMemory.
  int memory() const { return memory_; }
  /// The stream on which the array's own library now queues work.
  CUstream_st* current_stream() const;
  /// From its lowest element to the end of its highest.
  std::span<std::byte> bytes() const;

  /// Empty if it is not of that type.
  std::optional<Array> as(ArrayType type) const;
  /// As "a read-only f32 array of rank 2".
  std::string describe() const;

 private:
  bool import_by_exchange_api();
  bool import_by_protocol();
  std::byte* data() const { return static_cast<std::byte*>(tensor_.data) + tensor_.byte_offset; }
  int64_t stride(int dimension) const;

  nb::object object_;
  nb::dlpack::dltensor tensor_;
  int memory_ = 0;
  bool is_read_only_ = false;
  // One of these ways was taken.
  const ExchangeApi* api_ = nullptr;
  nb::ndarray<nb::ro> exported_;
  CUstream_st* exported_stream_ = nullptr;
};

std::string describe(ArrayType type);

}  // namespace tw::detail::python
