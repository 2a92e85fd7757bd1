// Launches a Triton kernel with the arguments that Triton hands to its own launcher.
#include "triton.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>
#include <tilewright/access_report.h>
#include <tilewright/buffer.h>
#include <tilewright/detail/triton_kernel.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>

#include "arrays.h"
#include "placement.h"

namespace tw::detail::python {
namespace {

/// A Python string that is made once.
#define TW_NAME(text)                                                \
  ([] {                                                              \
    static const nb::handle name = PyUnicode_InternFromString(text); \
    return name;                                                     \
  }())

uint64_t integer_of(nb::handle object) {
  const uint64_t bits = PyLong_AsUnsignedLongLongMask(object.ptr());
  if (bits == UINT64_MAX && PyErr_Occurred()) throw nb::python_error();
  return bits;
}

template <class T>
uint64_t float_bits(nb::handle object) {
  const double number = PyFloat_AsDouble(object.ptr());
  if (number == -1 && PyErr_Occurred()) throw nb::python_error();
  const auto value = static_cast<T>(number);
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  return bits;
}

uint64_t bits_of(nb::handle object, DType type) {
  switch (type) {
    case DType::f16:
      return float_bits<f16>(object);
    case DType::bf16:
      return float_bits<bf16>(object);
    case DType::f32:
      return float_bits<float>(object);
    case DType::f64:
      return float_bits<double>(object);
    case DType::boolean:
      return integer_of(object) != 0;
    default:
      return integer_of(object) & ~uint64_t{0} >> (64 - 8 * size_of(type));
  }
}

/// Triton's `reinterpret` wraps a tensor, which is then its `base`.
Bytes storage_of(nb::handle tensor) {
  if (!nb::hasattr(tensor, TW_NAME("untyped_storage"))) {
    const nb::object base = nb::getattr(tensor, TW_NAME("base"), nb::none());
    return nb::hasattr(base, TW_NAME("untyped_storage")) ? storage_of(base) : Bytes{0, UINT64_MAX};
  }
  const nb::object storage = tensor.attr(TW_NAME("untyped_storage"))();
  const uint64_t begin = integer_of(storage.attr(TW_NAME("data_ptr"))());
  return {begin, begin + integer_of(storage.attr(TW_NAME("nbytes"))())};
}

/// A kernel, and those that differ from it only in what their descriptors do.
class Kernel {
 public:
  Kernel(std::string text, std::string file, const std::string& metadata)
      : plain_(triton_source(std::move(text), std::move(file), metadata)) {}

  const TritonKernel& plain() const { return plain_; }

  /// `modes` has two flags for each descriptor.
  const TritonKernel& with(const std::vector<bool>& modes) {
    if (std::ranges::find(modes, true) == modes.end()) return plain_;
    if (const auto found = others_.find(modes); found != others_.end()) return found->second;
    TritonSource source = plain_.source();
    for (size_t i = 0; i < modes.size(); i += 2) source.descriptors.push_back({modes[i], modes[i + 1]});
    return others_.try_emplace(modes, std::move(source)).first->second;
  }

 private:
  TritonKernel plain_;
  /// Guarded by the GIL.
  std::map<std::vector<bool>, TritonKernel> others_;
};

/// A kernel on one device. Triton holds it as the kernel's `function`.
struct LoadedKernel {
  nb::object owner;
  Kernel* kernel;
  Device device;
  std::optional<Resources> resources;
};

/// Flattens one launch's arguments by a plan, which has a letter for each: `v` for a value, `d` for a tensor descriptor
/// and `c` for a constant, with brackets round the members of a tuple.
class Flattener {
 public:
  Flattener(const LoadedKernel& loaded, std::string_view plan, std::span<PyObject* const> values)
      : parameters_(loaded.kernel->plain().parameters()), is_gpu_(loaded.device.info().is_gpu), plan_(plan) {
    arguments.reserve(parameters_.size());
    objects.reserve(parameters_.size());
    add_all(values);
    if (arguments.size() != parameters_.size()) refuse_count();
  }

  std::vector<TritonArgument> arguments;
  /// Null for a scalar.
  std::vector<nb::object> objects;
  std::vector<bool> modes;

 private:
  [[noreturn]] static void refuse_count() { throw nb::type_error("the arguments do not match the kernel's signature"); }

  void add_all(std::span<PyObject* const> values) {
    for (PyObject* value : values) {
      if (plan_.empty() || plan_[0] == ')') refuse_count();
      const char letter = plan_[0];
      plan_.remove_prefix(1);
      if (letter == 'v') add(value);
      if (letter == 'd') add_descriptor(value);
      if (letter != '(') continue;
      if (!PyTuple_Check(value)) refuse_count();
      add_all({PySequence_Fast_ITEMS(value), static_cast<size_t>(PyTuple_GET_SIZE(value))});
      if (!plan_.starts_with(')')) refuse_count();
      plan_.remove_prefix(1);
    }
  }

  void add(nb::handle value) {
    if (arguments.size() == parameters_.size()) refuse_count();
    const TritonParameter& parameter = parameters_[arguments.size()];
    arguments.push_back(parameter.is_pointer ? pointer_to(value, parameter)
                                             : TritonArgument{bits_of(value, parameter.dtype)});
    objects.push_back(parameter.is_pointer ? nb::borrow(value) : nb::object());
  }

  void add_descriptor(nb::handle descriptor) {
    add(descriptor.attr(TW_NAME("base")));
    for (const nb::handle field : {TW_NAME("shape"), TW_NAME("strides")})
      for (const nb::handle number : nb::object(descriptor.attr(field))) add(number);
    modes.push_back(descriptor.attr(TW_NAME("padding")).equal(TW_NAME("nan")));
    modes.push_back(nb::getattr(descriptor, TW_NAME("round_f32_to_tf32"), nb::none()).is(Py_True));
  }

  TritonArgument pointer_to(nb::handle value, const TritonParameter& parameter) const {
    if (value.is_none()) return {};
    if (PyLong_Check(value.ptr())) return {integer_of(value)};
    const std::optional<ImportedArray> array = ImportedArray::as_memory(value);
    if (!array) return {integer_of(value.attr(TW_NAME("data_ptr"))())};
    const std::span<std::byte> bytes = array->bytes();
    const bool is_on_host = array->memory() == kHostMemory;
    if (is_on_host == is_gpu_ && !bytes.empty() && !(is_gpu_ && value.attr("is_pinned")().is(Py_True)))
      throw nb::value_error(("the argument " + parameter.name +
                             (is_gpu_ ? " is a CPU tensor, which a GPU cannot reach; to run on the CPU, call "
                                        "tilewright.triton.enable(device=\"sim\")"
                                      : " is on a GPU, but Triton's kernels are running on the simulator"))
                                .c_str());
    const auto begin = std::bit_cast<uint64_t>(bytes.data());
    return {std::bit_cast<uint64_t>(array->data()), {begin, begin + bytes.size()}};
  }

  const std::vector<TritonParameter>& parameters_;
  bool is_gpu_;
  std::string_view plan_;
};

/// The simulator lets a kernel touch the storage of each of its tensors, and nothing else.
std::vector<Buffer<std::byte>> borrow_storages(const Device& device, const Flattener& flat) {
  std::vector<Buffer<std::byte>> borrowed;
  for (const nb::object& object : flat.objects) {
    const auto [begin, end] = object ? storage_of(object) : Bytes();
    if (begin != 0 && begin != end) borrowed.push_back(device.borrow(std::bit_cast<std::byte*>(begin), end - begin));
  }
  return borrowed;
}

struct TritonLauncher {
  std::string plan;
  bool (*is_skipping)();

  /// Triton passes the grid, the stream, the function, two kinds of metadata and two hooks, and then the arguments.
  void launch(std::span<PyObject* const> all) const {
    constexpr size_t kStream = 3, kFunction = 4, kMetadata = 6, kEnterHook = 7, kExitHook = 8, kArguments = 9;
    if (all.size() < kArguments) throw nb::type_error("a launch needs a grid, a stream and a function");
    const auto& loaded = nb::cast<const LoadedKernel&>(nb::handle(all[kFunction]));
    const Flattener flat(loaded, plan, all.subspan(kArguments));
    const auto extent = [&](size_t axis) { return static_cast<int64_t>(integer_of(all[axis])); };
    const auto run_hook = [&](nb::handle hook) {
      if (!hook.is_none()) hook(nb::handle(all[kMetadata]));
    };
    const bool is_gpu = loaded.device.info().is_gpu;
    const auto borrowed = is_gpu ? std::vector<Buffer<std::byte>>() : borrow_storages(loaded.device, flat);
    run_hook(all[kEnterHook]);
    if (!is_skipping())
      loaded.kernel->with(flat.modes)
          .launch(loaded.device, {.stream = is_gpu ? std::bit_cast<CUstream_st*>(integer_of(all[kStream])) : nullptr,
                                  .grid = {extent(0), extent(1), extent(2)},
                                  .arguments = flat.arguments.data(),
                                  .storage_of = [&](size_t parameter) { return storage_of(flat.objects[parameter]); },
                                  .run_slowly =
                                      [](const std::function<void()>& work) {
                                        const nb::gil_scoped_release unlocked;
                                        work();
                                      }});
    run_hook(all[kExitHook]);
  }
};

LoadedKernel load(nb::pointer_and_handle<Kernel> self, const std::string& name) {
  const Device device = Device::open(name);
  note_use_of(device);
  LoadedKernel loaded{nb::borrow(self.h), self.p, device};
  const nb::gil_scoped_release unlocked;
  loaded.resources = self.p->plain().load(device);
  return loaded;
}

/// A recorder that Python can stop.
struct Recording {
  std::optional<sim::AccessRecorder> recorder{std::in_place};
};

void add_access_reports(nb::module_& module) {
  using sim::LineAccesses;
  nb::class_<LineAccesses>(module, "LineAccesses")
      .def_ro("file", &LineAccesses::file)
      .def_ro("line", &LineAccesses::line)
      .def_prop_ro("kind",
                   [](const LineAccesses& self) {
                     constexpr std::array kNames = {"global load", "global store", "global atomic",
                                                    "shared load", "shared store", "shared atomic"};
                     return kNames[static_cast<size_t>(self.kind)];
                   })
      .def_ro("vector_bytes", &LineAccesses::vector_bytes)
      .def_ro("requests", &LineAccesses::requests)
      .def_ro("bytes", &LineAccesses::bytes)
      .def_ro("sectors", &LineAccesses::sectors)
      .def_ro("wavefronts", &LineAccesses::wavefronts)
      .def_ro("bank_conflicts", &LineAccesses::bank_conflicts);
  nb::class_<Recording>(module, "Recording").def(nb::init<>()).def("stop", [](Recording& self) {
    const sim::AccessReport report = self.recorder.value().report();
    self.recorder.reset();
    return std::tuple(report.lines, to_string(report));
  });
}

}  // namespace

void add_triton(nb::module_& module, bool (*is_skipping)()) {
  using Unlocked = nb::call_guard<nb::gil_scoped_release>;
  nb::class_<Kernel>(module, "TritonKernel")
      .def(nb::init<std::string, std::string, const std::string&>(), Unlocked())
      .def(
          "compile",
          [](const Kernel& self, const std::string& target) {
            const TritonCode code = self.plain().compile(target);
            return std::tuple(code.ptx, code.remarks, code.shared_bytes);
          },
          Unlocked())
      .def("load", load);
  nb::class_<LoadedKernel>(module, "LoadedTritonKernel")
      .def_prop_ro("registers", [](const LoadedKernel& self) { return self.resources.value_or(Resources()).registers; })
      .def_prop_ro("warps", [](const LoadedKernel& self) { return self.kernel->plain().warps(); })
      .def_prop_ro("spill_bytes",
                   [](const LoadedKernel& self) { return self.resources.value_or(Resources()).spill_bytes; });
  nb::class_<TritonLauncher>(module, "TritonLauncher")
      .def("__init__", [is_skipping](TritonLauncher* self,
                                     std::string plan) { new (self) TritonLauncher{std::move(plan), is_skipping}; })
      .def("__call__", [](const TritonLauncher& self, const nb::args& all) {
        self.launch({PySequence_Fast_ITEMS(all.ptr()), all.size()});
      });
  module.def("describe_device", [](const std::string& name) {
    const DeviceInfo& info = Device::open(name).info();
    return std::tuple(info.model, std::string(info.target->name), info.compute_capability, info.multiprocessors,
                      info.shared_bytes);
  });
  module.def("target_for", [](int capability) {
    std::optional<std::string> name;
    for (const TargetInfo& target : gpu_targets())
      if (target.compute_capability == capability) name = target.name;
    return name;
  });
  add_access_reports(module);
}

}  // namespace tw::detail::python
