#include "arrays.h"

#include <nanobind/nanobind.h>
#include <nanobind/stl/pair.h>
#include <tilewright/tensor_ref.h>

namespace tw::detail::python {

/// DLPackExchangeAPI of DLPack 1.3, by which a type lends its arrays with no call into Python.
struct ExchangeApi {
  uint32_t major_version, minor_version;
  const ExchangeApi* older;
  void *allocate, *to_managed, *from_managed;
  /// May be null.
  int (*lend)(void* object, nb::dlpack::dltensor* tensor);
  int (*current_stream)(int32_t device_type, int32_t device_id, void** stream);
};

namespace {

using Code = nb::dlpack::dtype_code;

/// Null if the type has none.
const ExchangeApi* exchange_api_of(nb::handle type) {
  static nb::handle known_type;
  static const ExchangeApi* known_api = nullptr;
  if (type.is(known_type)) return known_api;
  constexpr const char* kCapsuleName = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (!PyCapsule_IsValid(capsule.ptr(), kCapsuleName)) return nullptr;
  const auto* api = static_cast<const ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), kCapsuleName));
  while (api && api->major_version != 1) api = api->older;
  if (!api || !api->lend) return nullptr;
  known_type.dec_ref();
  known_type = type.inc_ref();
  return known_api = api;
}

/// PyTorch may negate a view by a flag, which DLPack loses.
bool is_negated(nb::handle array) {
  static const nb::handle name = PyUnicode_InternFromString("is_neg");
  return nb::hasattr(array, name) && array.attr(name)().is(Py_True);
}

/// -1 if we have no such type.
int dtype_number(nb::dlpack::dtype type) {
  constexpr Code kCodes[] = {Code::Bool,        Code::Int,   Code::UInt,   Code::Int,   Code::UInt,
                             Code::Int,         Code::UInt,  Code::Int,    Code::UInt,  Code::Float8_E4M3FN,
                             Code::Float8_E5M2, Code::Float, Code::Bfloat, Code::Float, Code::Float};
  for (int number = 0; number < std::ssize(kCodes); ++number)
    if (type == nb::dlpack::dtype{uint8_t(kCodes[number]), uint8_t(8 * size_of(DType(number))), 1}) return number;
  return -1;
}

int64_t bytes_of(nb::dlpack::dtype type) { return (type.bits * type.lanes + 7) / 8; }

int memory_of(nb::dlpack::device device) {
  namespace kind = nb::device;
  if (device.device_type == kind::cuda::value || device.device_type == kind::cuda_managed::value)
    return device.device_id;
  if (device.device_type == kind::cpu::value || device.device_type == kind::cuda_host::value)
    return detail::kHostMemory;
  throw LaunchError("an array is in the memory of neither the host nor an NVIDIA GPU");
}

}  // namespace

std::optional<ImportedArray> ImportedArray::from(nb::handle object) {
  ImportedArray array;
  array.object_ = nb::borrow(object);
  if (!array.import_by_exchange_api() && !array.import_by_protocol()) return {};
  if (!array.tensor_.data && !array.bytes().empty())
    throw LaunchError("an array has no memory; under torch.compile, launch from a tilewright.torch.custom_op");
  if (is_negated(object)) throw LaunchError("a tensor's sign is not that of its memory; pass its resolve_neg()");
  array.memory_ = memory_of(array.tensor_.device);
  return array;
}

bool ImportedArray::import_by_exchange_api() {
  api_ = exchange_api_of(object_.type());
  if (api_ && api_->lend(object_.ptr(), &tensor_) != 0) throw nb::python_error();
  return api_ != nullptr;
}

bool ImportedArray::import_by_protocol() {
  if (!nb::hasattr(object_, "__dlpack__")) return false;
  const auto [source, stream] =
      nb::cast<std::pair<nb::object, uintptr_t>>(nb::module_::import_("tilewright._arrays").attr("export")(object_));
  exported_stream_ = std::bit_cast<CUstream_st*>(stream);
  if (nb::ndarray<> writable; nb::try_cast(source, writable, /*convert=*/false))
    exported_ = nb::ndarray<nb::ro>(writable);
  else if (!(is_read_only_ = nb::try_cast(source, exported_, /*convert=*/false)))
    throw nb::type_error("an array's type, byte order or strides cannot be shared through DLPack");
  tensor_ = {.data = const_cast<void*>(exported_.data()),
             .device = {exported_.device_type(), exported_.device_id()},
             .ndim = static_cast<int32_t>(exported_.ndim()),
             .dtype = exported_.dtype(),
             .shape = const_cast<int64_t*>(exported_.shape_ptr()),
             .strides = const_cast<int64_t*>(exported_.stride_ptr())};
  return true;
}

CUstream_st* ImportedArray::current_stream() const {
  void* stream = exported_stream_;
  if (api_ && api_->current_stream(nb::device::cuda::value, memory_, &stream) != 0) throw nb::python_error();
  return static_cast<CUstream_st*>(stream);
}

int64_t ImportedArray::stride(int dimension) const {
  if (tensor_.strides) return tensor_.strides[dimension];
  return dimension + 1 == tensor_.ndim ? 1 : tensor_.shape[dimension + 1] * stride(dimension + 1);
}

std::span<std::byte> ImportedArray::bytes() const {
  std::byte *begin = data(), *end = begin + bytes_of(tensor_.dtype);
  for (int d = 0; d < tensor_.ndim; ++d) {
    if (tensor_.shape[d] == 0) return {};
    (stride(d) < 0 ? begin : end) += (tensor_.shape[d] - 1) * stride(d) * bytes_of(tensor_.dtype);
  }
  return {begin, end};
}

std::optional<Array> ImportedArray::as(ArrayType type) const {
  if ((type.is_written && is_read_only_) || (type.dtype >= 0 && type.dtype != dtype_number(tensor_.dtype))) return {};
  Array array{data()};
  if (type.rank == 0) return array;

  // A struct is a last dimension of dense elements.
  int64_t parts = 1;
  if (tensor_.ndim != type.rank + (type.dtype < 0 ? 1 : 0)) return {};
  if (type.dtype < 0) {
    parts = tensor_.shape[type.rank];
    if (parts * bytes_of(tensor_.dtype) != type.element_bytes || (parts > 1 && stride(type.rank) != 1)) return {};
  }
  for (int d = 0; d < type.rank; ++d) {
    if (tensor_.shape[d] > 1 && stride(d) % parts != 0) return {};
    array.sizes[d] = tensor_.shape[d];
    array.strides[d] = stride(d) / parts;
  }
  return array;
}

std::string ImportedArray::describe() const {
  const int dtype = dtype_number(tensor_.dtype);
  std::string shape;
  for (int d = 0; d < tensor_.ndim; ++d) shape += (d == 0 ? "" : ", ") + std::to_string(tensor_.shape[d]);
  return std::string(is_read_only_ ? "a read-only" : "an") + " array of " +
         (dtype < 0 ? "an unsupported type " : name_of(DType(dtype))) + "[" + shape + "]";
}

std::string describe(ArrayType type) {
  std::string text = type.is_written ? "a writable array" : "an array";
  if (type.dtype >= 0) text += std::string(" of ") + name_of(DType(type.dtype));
  if (type.rank == 0) return text;
  if (type.dtype >= 0) return text + " of rank " + std::to_string(type.rank);
  return text + " of rank " + std::to_string(type.rank + 1) + " whose last dimension is one dense struct of " +
         std::to_string(type.element_bytes) + " bytes";
}

}  // namespace tw::detail::python
