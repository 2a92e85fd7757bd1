// The functions of the language that build IR. This file is compiled twice: with TW_HAS_TRACER=1 for libtilewright, and
// with 0 for libtilewright_aot, where they only log their calls.
#include "frontend/trace/logged_call.h"

namespace tw {

namespace build = detail::build;
using detail::logged::array, detail::logged::call, detail::logged::Results;

namespace detail {

using logged::Body, logged::Mapping, logged::RegionNumber;

Variable::Variable() noexcept : handle_(call<build::declare>("declare")) {}
Variable::Variable(const Variable& other) noexcept : handle_(call<build::copy>("copy", other.handle_)) {}

Variable& Variable::operator=(const Variable& other) noexcept {
  if (this != &other) handle_ = call<build::assign>("assign", handle_, other.handle_);
  return *this;
}

Variable::~Variable() {
  if constexpr (logged::kHasTracer) build::release(handle_);
}

Shape Variable::shape(Location where) const { return call<build::shape>("shape", *this, where); }
std::int64_t Variable::size(Location where) const { return call<build::element_count>("element_count", *this, where); }
std::int64_t Variable::size(Dimension dim, Location where) const {
  return call<build::extent>("extent", *this, dim, where);
}

// Elementwise ops.

Handle op::convert(const Input& value, const Variable* like, Location where) {
  return call<build::convert>(__func__, value, array(like), where);
}
Handle op::round_to(const Input& x, Element to, Rounding rounding, Location where) {
  return call<build::round_to>(__func__, x, to, rounding, where);
}
Handle op::bitcast(const Input& x, Element to, Location where) { return call<build::bitcast>(__func__, x, to, where); }
Handle op::unpack_int4(const Input& x, Location where) { return call<build::unpack_int4>(__func__, x, where); }
Handle op::pack_int4(const Input& x, Location where) { return call<build::pack_int4>(__func__, x, where); }
Handle op::unary(Unary kind, const Input& x, Location where) { return call<build::unary>(__func__, kind, x, where); }
Handle op::binary(Binary kind, const Input& a, const Input& b, Location where) {
  return call<build::binary>(__func__, kind, a, b, where);
}
Handle op::divide(const Input& a, const Input& b, Location where) { return call<build::divide>(__func__, a, b, where); }
Handle op::compare(Comparison kind, const Input& a, const Input& b, Location where) {
  return call<build::compare>(__func__, kind, a, b, where);
}
Handle op::select(const Input& condition, const Input& a, const Input& b, Location where) {
  return call<build::select>(__func__, condition, a, b, where);
}
Handle op::dp4a(const Input& a, const Input& b, const Input& sum, Location where) {
  return call<build::dp4a>(__func__, a, b, sum, where);
}
Handle op::assume(const Input& x, std::int64_t divisor, const std::int64_t* range, Location where) {
  return call<build::assume>(__func__, x, divisor, array(range, 2), where);
}
Handle op::math(const char* function, std::initializer_list<Input> arguments, bool fast, Location where) {
  return call<build::math>(__func__, function, arguments, fast, where);
}
Handle op::ldexp(const Input& x, const Input& exponent, Location where) {
  return call<build::ldexp>(__func__, x, exponent, where);
}

// Shapes.

Handle op::broadcast_to(const Input& x, const Shape& shape, Location where) {
  return call<build::broadcast_to>(__func__, x, shape, where);
}
Shape op::common_shape(const Input& a, const Input& b, Location where) {
  return call<build::common_shape>(__func__, a, b, where);
}
Handle op::reshape(const Input& x, const Shape& shape, Location where) {
  return call<build::reshape>(__func__, x, shape, where);
}
Handle op::expand_dims(const Input& x, int axis, Location where) {
  return call<build::expand_dims>(__func__, x, axis, where);
}
Handle op::insert_axes(const Input& x, const AxisSelectors& selectors) {
  return call<build::insert_axes>(__func__, x, selectors);
}
Handle op::squeeze(const Input& x, int axis, Location where) { return call<build::squeeze>(__func__, x, axis, where); }
Handle op::permute(const Input& x, const std::vector<int>& order, Location where) {
  return call<build::permute>(__func__, x, order, where);
}
Handle op::transpose(const Input& x, Location where) { return call<build::transpose>(__func__, x, where); }
Handle op::slice(const Input& x, int axis, std::int64_t begin, std::int64_t end, std::int64_t step, Location where) {
  return call<build::slice>(__func__, x, axis, begin, end, step, where);
}
Handle op::flip(const Input& x, int axis, Location where) { return call<build::flip>(__func__, x, axis, where); }
Handle op::concat(const Input& a, const Input& b, int axis, Location where) {
  return call<build::concat>(__func__, a, b, axis, where);
}
Handle op::join(const Input& a, const Input& b, Location where) { return call<build::join>(__func__, a, b, where); }
Handle op::interleave(const Input& a, const Input& b, Location where) {
  return call<build::interleave>(__func__, a, b, where);
}
Handle op::split(const Input& x, int half, Location where) { return call<build::split>(__func__, x, half, where); }
Handle op::gather(const Input& x, const Input& indices, int axis, Location where) {
  return call<build::gather>(__func__, x, indices, axis, where);
}

// Reductions and dots.

Handle op::reduce(Binary kind, const Input& x, const Reduction& reduction, Location where) {
  return call<build::reduce>(__func__, kind, x, reduction, where);
}
void op::reduce_with(Combiner combiner, const Input* tiles, Handle* results, int count, const Reduction& reduction,
                     Location where) {
  call<build::reduce_with>(__func__, Mapping{combiner, 2 * count}, array(tiles, count), Results{results, count}, count,
                           reduction, where);
}
Handle op::arg_reduce(Binary kind, const Input& x, const Reduction& reduction, Location where) {
  return call<build::arg_reduce>(__func__, kind, x, reduction, where);
}
Handle op::histogram(const Input& x, std::int64_t bins, const Input& mask, Location where) {
  return call<build::histogram>(__func__, x, bins, mask, where);
}
Handle op::sort(const Input& x, int axis, std::int64_t count, Order order, Index* indices, Location where) {
  return call<build::sort>(__func__, x, axis, count, order, array(indices), where);
}
void op::cluster_gather(const Input& x, Handle* results, int programs, Location where) {
  call<build::cluster_gather>(__func__, x, Results{results, programs}, programs, where);
}
Handle op::cluster_reduce(Binary kind, const Input& x, int programs, Keep keep, Location where) {
  return call<build::cluster_reduce>(__func__, kind, x, programs, keep, where);
}
Handle op::dot(const Input& a, const Input& b, const Input& acc, Precision precision, Location where) {
  return call<build::dot>(__func__, a, b, acc, precision, where);
}
Handle op::scale_blocks(const Input& x, const Input* scales, Element to, Location where) {
  return call<build::scale_blocks>(__func__, x, array(scales), to, where);
}

// Memory.

Handle op::parameter(Element element) { return call<build::parameter>(__func__, element); }
Handle op::advance(const Input& pointers, const Input& offset, std::int64_t scale, Location where) {
  return call<build::advance>(__func__, pointers, offset, scale, where);
}
Handle op::distance(const Input& a, const Input& b, std::int64_t scale, Location where) {
  return call<build::distance>(__func__, a, b, scale, where);
}
Handle op::load(const Input& pointers, const Input& mask, const Input& other, Hints hints, Location where) {
  return call<build::load>(__func__, pointers, mask, other, hints, where);
}
void op::store(const Input& pointers, const Input& value, const Input& mask, Hints hints, Location where) {
  call<build::store>(__func__, pointers, value, mask, hints, where);
}
Handle op::atomic(Atomic kind, const Input& pointers, const Input& value, const Input& mask, MemoryOrder order,
                  Scope scope, Location where) {
  return call<build::atomic>(__func__, kind, pointers, value, mask, order, scope, where);
}
Handle op::atomic_cas(const Input& pointers, const Input& expected, const Input& value, const Input& mask,
                      MemoryOrder order, Scope scope, Location where) {
  return call<build::atomic_cas>(__func__, pointers, expected, value, mask, order, scope, where);
}
void op::make_view(const Input& data, const Input* sizes, const Input* strides, ViewAxis* axes, int rank,
                   Location where) {
  call<build::make_view>(__func__, data, array(sizes, rank), array(strides, rank), array(axes, rank), rank, where);
}
Handle op::subview(const ViewRef& view, const Input* offsets, const Input* sizes, ViewAxis* axes, Location where) {
  return call<build::subview>(__func__, view, array(offsets, view.rank), array(sizes, view.rank),
                              array(axes, view.rank), where);
}
Handle op::narrow_view(const ViewRef& view, int dim, const Input& offset, const Input& count, ViewAxis* axes,
                       Location where) {
  return call<build::narrow_view>(__func__, view, dim, offset, count, array(axes, view.rank), where);
}
Handle op::select_view(const ViewRef& view, int dim, const Input& index, ViewAxis* axes, Location where) {
  return call<build::select_view>(__func__, view, dim, index, array(axes, view.rank - 1), where);
}
void op::permute_view(const ViewRef& view, const std::vector<int>& order, ViewAxis* axes, Location where) {
  call<build::permute_view>(__func__, view, order, array(axes, view.rank), where);
}
Handle op::load_view(const ViewRef& view, const Input* offsets, const Shape& shape, const Input& fill, Hints hints,
                     Location where) {
  return call<build::load_view>(__func__, view, array(offsets, view.rank), shape, fill, hints, where);
}
void op::store_view(const ViewRef& view, const Input* offsets, const Input& value, Hints hints, Location where) {
  call<build::store_view>(__func__, view, array(offsets, view.rank), value, hints, where);
}
void op::add_to_view(const ViewRef& view, const Input* offsets, const Input& value, Location where) {
  call<build::add_to_view>(__func__, view, array(offsets, view.rank), value, where);
}

// Control flow and messages.

int op::open_loop(const Input& begin, const Input& end, const Input& step, const LoopOptions& options, Location where) {
  return call<build::open_loop>(__func__, begin, end, step, options, where);
}
Handle op::loop_index(int loop, Location where) { return call<build::loop_index>(__func__, RegionNumber{loop}, where); }
bool op::next_pass(int loop, Location where) { return call<build::next_pass>(__func__, RegionNumber{loop}, where); }
void op::abandon_loop(Location where) noexcept { call<build::abandon_loop>(__func__, where); }
void op::while_loop(Callback<> test, Callback<> body, Location where) {
  call<build::while_loop>(__func__, Body{test}, Body{body}, where);
}
void op::while_condition(const Input& condition, bool has_captures, Location where) {
  call<build::while_condition>(__func__, condition, has_captures, where);
}
int op::when(const Input& condition, Callback<> body, Location where) {
  return call<build::when>(__func__, condition, Body{body}, where);
}
void op::otherwise(int branch, Callback<> body, Location where) {
  call<build::otherwise>(__func__, RegionNumber{branch}, Body{body}, where);
}
void op::device_print(const FormatText& format, std::initializer_list<Shown> values) {
  call<build::device_print>(__func__, format, values);
}
void op::device_assert(const Input& condition, std::string_view format, std::initializer_list<Shown> values,
                       Location where) {
  call<build::device_assert>(__func__, condition, format, values, where);
}

}  // namespace detail

Index program_id(Dimension axis, Location where) { return call<build::program_id>(__func__, axis, where); }
Index num_programs(Dimension axis, Location where) { return call<build::num_programs>(__func__, axis, where); }
Index arange(std::int64_t begin, std::int64_t end, Location where) {
  return call<build::arange>(__func__, begin, end, where);
}

void barrier(Location where) { call<build::barrier>(__func__, where); }
void grid_barrier(Location where) { call<build::grid_barrier>(__func__, where); }
void wait_for_prior_grid(Location where) { call<build::wait_for_prior_grid>(__func__, where); }
void release_next_grid(Location where) { call<build::release_next_grid>(__func__, where); }

void break_if(Mask condition, Location where) { call<build::break_if>(__func__, condition, where); }
void continue_if(Mask condition, Location where) { call<build::continue_if>(__func__, condition, where); }
void return_if(Mask condition, Location where) { call<build::return_if>(__func__, condition, where); }

void Ptx::trace(std::initializer_list<detail::Input> operands, std::initializer_list<detail::Element> types,
                detail::Handle* results) const {
  call<build::inline_ptx>("inline_ptx", text_, pack_, is_pure_, operands, types,
                          Results{results, static_cast<int>(types.size())}, where_);
}

}  // namespace tw
