#include "arrays.h"

#include <nanobind/nanobind.h>
#include <nanobind/stl/pair.h>
#include <tilewright/tensor_ref.h>

#include <bit>

namespace tw::detail::python {

/// DLPack's DLManagedTensorVersioned.
struct ManagedTensor {
  static constexpr uint64_t kReadOnly = 1;

  uint32_t major_version, minor_version;
  void* context;
  void (*release)(ManagedTensor* self);
  uint64_t flags;
  nb::dlpack::dltensor tensor;
};

/// DLPackExchangeAPI of DLPack 1.3, by which a type exports its arrays with no call into Python.
struct ExchangeApi {
  uint32_t major_version, minor_version;
  const ExchangeApi* older;
  void* allocate;
  int (*to_managed)(void* object, ManagedTensor** managed);
  void* from_managed;
  /// May be null.
  int (*to_tensor)(void* object, nb::dlpack::dltensor* tensor);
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
  if (!api || !api->to_tensor) return nullptr;
  known_type.dec_ref();
  known_type = type.inc_ref();
  return known_api = api;
}

nb::handle is_neg_name() {
  static const nb::handle name = PyUnicode_InternFromString("is_neg");
  return name;
}

/// PyTorch can negate or conjugate a view by a flag, which DLPack does not carry.
void check_lazy_flags(nb::handle tensor, nb::dlpack::dtype type) {
  if (tensor.attr(is_neg_name())().is(Py_True))
    throw LaunchError("a tensor is a negated view of its memory; pass its resolve_neg()");
  if (type.code == uint8_t(Code::Complex) && tensor.attr("is_conj")().is(Py_True))
    throw LaunchError("a tensor is a conjugated view of its memory; pass its resolve_conj()");
}

/// Only the managed form of a tensor has flags.
bool is_read_only(const ExchangeApi& api, nb::handle array) {
  ManagedTensor* managed = nullptr;
  if (api.to_managed(array.ptr(), &managed) != 0) throw nb::python_error();
  const bool read_only = (managed->flags & ManagedTensor::kReadOnly) != 0;
  if (managed->release) managed->release(managed);
  return read_only;
}

/// The `stream` argument of `__dlpack__` for a launch on this stream.
intptr_t dlpack_stream(CUstream_st* stream) {
  constexpr intptr_t kNoWait = -1, kLegacyDefault = 1;
  if (!stream) return kLegacyDefault;
  // A captured stream cannot wait for work outside its graph.
  return Device::gpu_count() > 0 && Stream(stream).is_capturing() ? kNoWait : std::bit_cast<intptr_t>(stream);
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

std::optional<ImportedArray> ImportedArray::from(nb::handle object, const ImportedArray* first) {
  ImportedArray array;
  array.object_ = nb::borrow(object);
  static const nb::handle bare_pointer_type = nb::type<BarePointer>();
  array.is_bare_pointer_ = object.type().is(bare_pointer_type);
  const nb::handle source = array.is_bare_pointer_ ? nb::handle(nb::cast<const BarePointer&>(object).array) : object;
  if (!array.import_by_exchange_api(source) && !array.import_by_protocol(source, first)) return {};
  if (!array.tensor_.data && !array.bytes().empty())
    throw LaunchError("an array has no memory; under torch.compile, launch from a tilewright.torch.custom_op");
  // PyTorch has no read-only tensors, which saves its calls a second export.
  if (nb::hasattr(source, is_neg_name()))
    check_lazy_flags(source, array.tensor_.dtype);
  else if (array.api_)
    array.is_read_only_ = is_read_only(*array.api_, source);
  array.memory_ = memory_of(array.tensor_.device);
  return array;
}

std::optional<ImportedArray> ImportedArray::as_memory(nb::handle object) {
  ImportedArray array;
  if (!array.import_by_exchange_api(object)) return {};
  array.memory_ = memory_of(array.tensor_.device);
  return array;
}

bool ImportedArray::import_by_exchange_api(nb::handle source) {
  api_ = exchange_api_of(source.type());
  if (api_ && api_->to_tensor(source.ptr(), &tensor_) != 0) throw nb::python_error();
  return api_ != nullptr;
}

bool ImportedArray::import_by_protocol(nb::handle array, const ImportedArray* first) {
  if (!nb::hasattr(array, "__dlpack__")) return false;
  const nb::module_ protocol = nb::module_::import_("tilewright._arrays");
  const auto [gpu, own_stream] = nb::cast<std::pair<int, uintptr_t>>(protocol.attr("gpu_and_stream")(array));
  exported_stream_ = std::bit_cast<CUstream_st*>(own_stream);
  // The consumer names the stream on which it will use the array, and the producer makes that stream wait.
  nb::object stream = nb::none();
  if (gpu != detail::kHostMemory)
    stream = nb::int_(dlpack_stream(first && first->memory_ == gpu ? first->current_stream() : exported_stream_));
  const nb::object source = protocol.attr("export")(array, stream);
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

bool ImportedArray::is_contiguous() const {
  bool contiguous = true;
  int64_t elements = 1;
  for (int d = tensor_.ndim; d-- > 0; elements *= tensor_.shape[d])
    contiguous &= tensor_.shape[d] == 1 || stride(d) == elements;
  return contiguous || elements == 0;
}

bool ImportedArray::has_elements_of(ArrayType type) const {
  return !(type.is_written && is_read_only_) && (type.dtype < 0 || type.dtype == dtype_number(tensor_.dtype));
}

bool ImportedArray::needs_pointer_mark(ArrayType type) const {
  return type.rank == 0 && !is_bare_pointer_ && !is_contiguous() && has_elements_of(type);
}

std::optional<Array> ImportedArray::as(ArrayType type) const {
  if (!has_elements_of(type) || needs_pointer_mark(type)) return {};
  Array array{data()};
  if (type.rank == 0) {
    const std::span<std::byte> all = bytes();
    array.count = all.empty() || all.data() == data() ? std::ssize(all) / type.element_bytes : -1;
    return array;
  }

  // A struct is a contiguous last dimension.
  int64_t parts = 1;
  const bool is_struct = type.dtype == ArrayType::kStruct;
  if (is_bare_pointer_ || tensor_.ndim != type.rank + (is_struct ? 1 : 0)) return {};
  if (type.dtype == ArrayType::kAnyElement) {
    const int dtype = dtype_number(tensor_.dtype);
    if (dtype < 0) return {};
    array.dtype = static_cast<DType>(dtype);
  }
  if (is_struct) {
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
  return std::string(is_bare_pointer_ ? "a tw.pointer to " : "") + (is_read_only_ ? "a read-only" : "an") +
         " array of " + (dtype < 0 ? "an unsupported type " : name_of(DType(dtype))) + "[" + shape + "]";
}

std::string describe(ArrayType type) {
  std::string text = type.is_written ? "a writable array" : "an array";
  if (type.dtype >= 0) text += std::string(" of ") + name_of(DType(type.dtype));
  if (type.rank == 0) return text;
  if (type.dtype != ArrayType::kStruct) return text + " of rank " + std::to_string(type.rank);
  return text + " of rank " + std::to_string(type.rank + 1) + " whose last dimension is one dense struct of " +
         std::to_string(type.element_bytes) + " bytes";
}

}  // namespace tw::detail::python
