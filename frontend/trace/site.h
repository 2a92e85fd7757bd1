#pragma once

#include <fmt/format.h>
#include <mlir/IR/Builders.h>
#include <tilewright/language/cast.h>

#include <initializer_list>
#include <string>
#include <string_view>

#include "dialects/tile/tile.h"
#include "frontend/trace/build.h"
#include "frontend/trace/tracer.h"

namespace tw::tracer {

using Extents = llvm::SmallVector<std::int64_t, 4>;
using ExtentsRef = llvm::ArrayRef<std::int64_t>;

inline constexpr Element kBool = detail::element_of<bool>;
inline constexpr Element kIndex = detail::element_of<std::int64_t>;

/// One call of an op in the user's code. It builds IR at that line, and throws the errors for it.
class Site {
 public:
  /// Throws outside a trace, and for a mistake that could not be thrown where it was found.
  explicit Site(Location line);
  /// For what stays out of the transcript, since it may differ from trace to trace without harm.
  static Site unrecorded(Location line);

  template <class... Values>
  [[noreturn]] void fail(fmt::format_string<Values...> format, Values&&... values) const {
    throw_error(fmt::format(format, std::forward<Values>(values)...));
  }

  template <class Op, class... Arguments>
  Op create(Arguments&&... arguments) {
    auto op = Op::create(builder, location, std::forward<Arguments>(arguments)...);
    record(op);
    return op;
  }
  /// An op by its name. Each of `blocks` becomes a region.
  mlir::Operation* create(llvm::StringRef name, mlir::ValueRange operands, mlir::TypeRange results,
                          llvm::ArrayRef<mlir::Block*> blocks = {});

  /// What a variable holds. Fails if it holds nothing that can be used here.
  Binding read(const detail::Variable& variable);
  /// An operand, in the element type that it asks for.
  mlir::Value use(const Input& input);
  /// An operand that must have one element, as a scalar.
  mlir::Value use_scalar(const Input& input, std::string_view what, std::string_view advice = "");
  Handle result(mlir::Value value, Element element, bool is_float_in_cpp = false) {
    return tracer.handle(tracer.declare({value, element}, tracer.recorder.new_value(), is_float_in_cpp));
  }
  /// A result with the type of `like`, here and in plain C++.
  Handle result_like(mlir::Value value, const Input& like) {
    return result(value, like.element, is_float_in_cpp(like));
  }
  /// Whether an integer operand would be a float in plain C++, as `2.0` and `i * 2.0` would.
  bool is_float_in_cpp(const Input& input) const;

  mlir::Type type_of(Element element);
  /// A scalar's type for the empty shape. Fails for a shape that no tile may have.
  mlir::Type type_of(ExtentsRef shape, mlir::Type element);

  /// Every element is `number`, wrapped or rounded to the type.
  mlir::Value constant(mlir::Type type, std::int64_t number);
  mlir::Value index(std::int64_t number) { return constant(builder.getI64Type(), number); }
  mlir::Value is_not_zero(mlir::Value integers);

  /// The common shape by NumPy's rules. `verb` is for the error, as in "cannot add tiles of shapes ...".
  Extents common_shape(std::string_view verb, llvm::ArrayRef<mlir::Value> values);
  /// Gives each value that is not null the common shape.
  void broadcast_together(std::string_view verb, llvm::ArrayRef<mlir::Value*> values);
  /// `value` must fit `shape`.
  mlir::Value broadcast(mlir::Value value, ExtentsRef shape);
  mlir::Value reshape(mlir::Value value, ExtentsRef shape);
  /// `axis`, counted from the front.
  int check_axis(int axis, ExtentsRef shape) const;

  Tracer& tracer;
  Location where;
  mlir::Location location;
  mlir::OpBuilder builder;

 private:
  [[noreturn]] void throw_error(std::string_view message) const;
  void record(mlir::Operation* op);

  bool is_recorded_ = true;
};

inline ExtentsRef shape_of(mlir::Value value) { return tile::shapeOf(value.getType()); }
inline mlir::Type element_type_of(mlir::Value value) { return mlir::getElementTypeOrSelf(value.getType()); }
std::int64_t count_of(ExtentsRef shape);
bool broadcasts_to(ExtentsRef from, ExtentsRef to);

/// "[64, 128]".
std::string describe(ExtentsRef shape);

/// Whether an operand is this plain number, and not a tile.
bool is_plain(const Input& input, int number);

}  // namespace tw::tracer
