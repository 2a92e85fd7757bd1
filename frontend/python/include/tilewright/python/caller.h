// The interface between the Python module and a user's file of kernels, which therefore needs no Python header.
// Both sides are compiled against the same copy of this file, so it has no stable ABI.
#pragma once

#include <tilewright/device.h>
#include <tilewright/grid.h>
#include <tilewright/types.h>

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tw::detail::python {

/// A Python object, or null for an argument that was not given.
using Object = struct Opaque*;
using Names = std::span<const std::string>;

struct ArrayType {
  /// For `dtype`. Both accept an array of any dtype; a pointer counts as a struct.
  static constexpr int kStruct = -1, kAnyElement = -2;

  /// A DType, or one of the above.
  int dtype;
  int element_bytes;
  /// 0 for a pointer, which accepts any rank.
  int rank;
  bool is_written;
};

struct Array {
  void* data = nullptr;
  std::array<std::int64_t, 5> sizes = {}, strides = {};
  /// For a pointer: how many elements lie behind it, or -1 if the array also extends below it.
  std::int64_t count = 0;
  /// Of its elements, for `kAnyElement`.
  DType dtype = DType::f32;
};

/// One attempt to match a call's arguments to a function's parameters. An object that does not fit reads as zero or
/// as empty, and `start` then returns null, which is far quicker than an exception when there are overloads.
class Caller {
 public:
  virtual Object positional(std::size_t index) = 0;
  /// Takes the call's keywords of these names. `values` starts as nulls.
  virtual void keywords(Names names, Object* values) = 0;
  /// Takes a tuple of all fields, or a dict of some.
  virtual void fields(Object object, Names names, Object* values) = 0;
  /// Of a tuple or a list. `count` is -1 for any.
  virtual std::span<const Object> items(Object object, std::ptrdiff_t count) = 0;
  /// Errors name this field until the next argument or field is read.
  virtual void enter(const std::string& field) = 0;

  virtual bool is_none(Object object) = 0;
  virtual bool boolean(Object object) = 0;
  virtual __int128 integer(Object object, __int128 least, __int128 most) = 0;
  virtual double real(Object object) = 0;
  /// Reports that what `real` has just read does not fit `type`.
  virtual void refuse_number(Object object, DType type) = 0;
  virtual std::string_view text(Object object) = 0;
  /// The place of a string among `names`, some of which may be empty.
  virtual std::size_t choice(Object object, Names names) = 0;
  virtual Array array(Object object, ArrayType type) = 0;
  virtual Grid grid() = 0;

  /// Null if an argument did not fit or was left over. Otherwise the GIL has been released.
  virtual const Stream* start(std::size_t parameters) = 0;
  virtual void give(std::int64_t result) = 0;

 protected:
  ~Caller() = default;
};

/// A kernel or a host function. Those of one name are overloads.
struct Entry {
  std::string name;
  bool takes_grid, has_result;
  std::function<void(Caller&)> call;
};

using Entries = std::vector<Entry>;

}  // namespace tw::detail::python
