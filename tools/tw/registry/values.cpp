#include "tools/tw/registry/values.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <list>
#include <optional>

namespace tw::cli {
namespace {

namespace python = detail::python;
using python::Names;
using python::Object;

Object wrap(const Value& value) { return reinterpret_cast<Object>(const_cast<Value*>(&value)); }

/// Null if the object is missing, or is of another type.
template <class T>
const T* as(Object object) {
  return std::get_if<T>(reinterpret_cast<const Value*>(object));
}

std::optional<python::Array> convert(const ArrayRef& from, python::ArrayType type) {
  const bool is_struct = type.dtype == python::ArrayType::kStruct;
  if (type.dtype >= 0 && type.dtype != static_cast<int>(from.dtype)) return {};
  if (std::ssize(from.sizes) != type.rank + (is_struct ? 1 : 0)) return {};
  const int64_t parts = is_struct ? from.sizes.back() : 1;
  if (is_struct && (parts * size_of(from.dtype) != type.element_bytes || from.strides.back() != 1)) return {};
  python::Array array{.data = from.data, .dtype = from.dtype};
  for (int d = 0; d < type.rank; ++d) {
    if (from.strides[d] % parts != 0) return {};
    array.sizes[d] = from.sizes[d];
    array.strides[d] = from.strides[d] / parts;
  }
  return array;
}

/// One try of one overload.
class ValueCaller final : public python::Caller {
 public:
  ValueCaller(const python::Entry& entry, const Stream& stream, const Arguments& arguments)
      : entry_(entry), stream_(stream), arguments_(arguments), is_taken_(arguments.keywords.size()) {}

  bool fits() const { return fits_; }

  Object positional(size_t index) override {
    return index < arguments_.positional.size() ? wrap(arguments_.positional[index]) : nullptr;
  }

  void keywords(Names names, Object* values) override {
    for (size_t i = 0; i < is_taken_.size(); ++i) {
      const auto& [name, value] = arguments_.keywords[i];
      const auto found = std::ranges::find(names, name);
      if (found == names.end() || is_taken_[i]) continue;
      values[found - names.begin()] = wrap(value);
      is_taken_[i] = true;
    }
  }

  void fields(Object object, Names names, Object* values) override {
    std::ranges::copy(items(object, std::ssize(names)), values);
  }

  std::span<const Object> items(Object object, ptrdiff_t count) override {
    const auto* tuple = as<Tuple>(object);
    if (!require(tuple && (count < 0 || std::ssize(*tuple) == count))) return {};
    std::vector<Object>& objects = lists_.emplace_back();
    std::ranges::transform(*tuple, std::back_inserter(objects), wrap);
    return objects;
  }

  void enter(const std::string&) override {}

  bool is_none(Object object) override { return as<std::monostate>(object) != nullptr; }

  /// A command line spells them 0 and 1.
  bool boolean(Object object) override { return as<bool>(object) ? *as<bool>(object) : integer(object, 0, 1) != 0; }

  __int128 integer(Object object, __int128 least, __int128 most) override {
    const auto* value = as<int64_t>(object);
    return require(value && *value >= least && *value <= most) ? *value : 0;
  }

  double real(Object object) override {
    return as<double>(object) ? *as<double>(object) : static_cast<double>(integer(object, INT64_MIN, INT64_MAX));
  }

  void refuse_number(Object, DType) override { fits_ = false; }

  std::string_view text(Object object) override {
    const auto* value = as<std::string>(object);
    return require(value != nullptr) ? *value : std::string_view();
  }

  size_t choice(Object object, Names names) override {
    const auto found = std::ranges::find(names, text(object));
    return require(found != names.end() && !found->empty()) ? found - names.begin() : 0;
  }

  python::Array array(Object object, python::ArrayType type) override {
    const auto* given = as<ArrayRef>(object);
    const auto array = given ? convert(*given, type) : std::nullopt;
    require(array.has_value());
    return array.value_or(python::Array());
  }

  Grid grid() override { throw LaunchError(entry_.name + " is a kernel, not a host function"); }

  const Stream* start(size_t parameters) override {
    if (!require(arguments_.positional.size() <= parameters) || !fits_) return nullptr;
    for (size_t i = 0; i < is_taken_.size(); ++i)
      if (!is_taken_[i])
        throw LaunchError(fmt::format("{} has no setting '{}'", entry_.name, arguments_.keywords[i].first));
    return &stream_;
  }

  void give(int64_t) override {}

 private:
  bool require(bool holds) {
    if (!holds) fits_ = false;
    return holds;
  }

  const python::Entry& entry_;
  const Stream& stream_;
  const Arguments& arguments_;
  std::vector<bool> is_taken_;
  std::list<std::vector<Object>> lists_;
  bool fits_ = true;
};

struct Describe {
  std::string operator()(std::monostate) const { return "None"; }
  std::string operator()(const ArrayRef& array) const { return fmt::format("{}{}", name_of(array.dtype), array.sizes); }
  std::string operator()(const Tuple& tuple) const {
    std::vector<std::string> parts;
    for (const Value& value : tuple) parts.push_back(std::visit(*this, value));
    return fmt::format("({})", fmt::join(parts, ", "));
  }
  std::string operator()(const auto& scalar) const { return fmt::to_string(scalar); }
};

}  // namespace

void call(std::span<const python::Entry> overloads, const Stream& stream, const Arguments& arguments) {
  for (const python::Entry& entry : overloads) {
    ValueCaller caller(entry, stream, arguments);
    entry.call(caller);
    if (caller.fits()) return;
  }
  std::string given = Describe()(arguments.positional);
  for (const auto& [name, value] : arguments.keywords)
    given += fmt::format(", {}={}", name, std::visit(Describe(), value));
  throw LaunchError(fmt::format("no overload of {} takes {}", overloads.front().name, given));
}

}  // namespace tw::cli
