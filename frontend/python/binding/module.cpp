// tilewright._core. Its types are in _core.pyi.
#include <dlfcn.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "../library/library.h"
#include "call.h"
#include "placement.h"
#include "triton.h"

namespace nb = nanobind;

namespace tw::detail::python {
namespace {

thread_local bool skips_launches = false;

bool is_skipping() { return skips_launches; }

struct Function {
  Entries overloads;

  const Entry& first() const { return overloads.front(); }

  nb::object call(nb::handle grid, const nb::args& arguments, const nb::kwargs& keywords) const {
    if (first().takes_grid != grid.is_valid())
      throw nb::type_error(
          (first().name + (grid ? " is a host function, which takes no grid"
                                : " is a kernel, which needs a grid: " + first().name + "[grid](arguments)"))
              .c_str());
    return skips_launches && !first().has_result ? nb::none() : python::call(overloads, grid, arguments, keywords);
  }
};

struct Launcher {
  nb::object owner;
  const Function* function;
  nb::object grid;
};

std::map<std::string, Function> by_name(const Entries& entries) {
  std::map<std::string, Function> functions;
  for (const Entry& entry : entries) {
    Function& function = functions[entry.name];
    function.overloads.push_back(entry);
    if (entry.takes_grid != function.first().takes_grid)
      throw nb::value_error(("a kernel and a host function are both named " + entry.name).c_str());
  }
  return functions;
}

/// The file is never closed: compiled code and captured graphs may outlive every Python object.
std::map<std::string, Function> open(const nb::bytes& path) {
  void* file = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* list = file ? dlsym(file, "tw_python_entries") : nullptr;
  if (!list) throw nb::import_error(dlerror());
  Entries entries;
  reinterpret_cast<void (*)(Entries&)>(list)(entries);
  return by_name(entries);
}

void add_errors(nb::module_& module) {
  const nb::exception<Error> error(module, "Error", PyExc_RuntimeError);
  const nb::exception<KernelError> kernel_error(module, "KernelError", error);
  const nb::exception<DeviceError> device_error(module, "DeviceError", error);
  const nb::exception<InternalError> internal_error(module, "InternalError", error);
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const LaunchError& error) {
          constexpr std::string_view kNoLine = ":0: error: ";
          const bool has_no_line = std::string_view(error.what()).starts_with(kNoLine);
          PyErr_SetString(static_cast<PyObject*>(type), error.what() + (has_no_line ? kNoLine.size() : 0));
        }
      },
      nb::exception<LaunchError>(module, "LaunchError", error).ptr());
}

}  // namespace
}  // namespace tw::detail::python

NB_MODULE(_core, module) {
  using namespace tw::detail::python;
  // PyTorch keeps a custom op, and so its kernels, past the end of the interpreter.
  nb::set_leak_warnings(false);
  add_errors(module);

  nb::class_<Launcher>(module, "Launcher")
      .def("__call__", [](const Launcher& self, const nb::args& arguments, const nb::kwargs& keywords) {
        return self.function->call(self.grid, arguments, keywords);
      });
  nb::class_<Function>(module, "Function")
      .def_prop_ro("name", [](const Function& self) { return self.first().name; })
      .def("__repr__", [](const Function& self) { return "<tilewright.Function " + self.first().name + ">"; })
      .def("__getitem__", [](nb::pointer_and_handle<Function> self,
                             nb::object grid) { return Launcher{nb::borrow(self.h), self.p, std::move(grid)}; })
      .def("__call__", [](const Function& self, const nb::args& arguments, const nb::kwargs& keywords) {
        return self.call({}, arguments, keywords);
      });
  module.attr("Function").attr("__iter__") = nb::none();  // or Python would iterate by __getitem__, without end

  nb::class_<BarePointer>(module, "Pointer").def(nb::init<nb::object>());

  module.def("open", tw::detail::python::open);
  module.def("library", [] { return by_name(library().entries); });
  module.def("skip_launches", [](bool skip) { return std::exchange(skips_launches, skip); });
  module.def("synchronize", synchronize, nb::arg().none());
  add_triton(module, &is_skipping);
}
