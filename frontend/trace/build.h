// The tracer's side of the language: each function builds the IR of the entry point that has its name.
// entry_points.cpp defines those, and is all that calls these.
#pragma once

#include <tilewright/detail/parameters.h>
#include <tilewright/language.h>

namespace tw::detail::build {

// The members of Variable.
Handle declare() noexcept;
Handle copy(Handle source) noexcept;
/// Gives the variable's handle from now on.
Handle assign(Handle variable, Handle source) noexcept;
void release(Handle variable) noexcept;
Shape shape(const Variable& variable, Location where);
std::int64_t element_count(const Variable& variable, Location where);
std::int64_t extent(const Variable& variable, Dimension dim, Location where);

Handle program_id(Dimension axis, Location where);
Handle num_programs(Dimension axis, Location where);
Handle arange(std::int64_t begin, std::int64_t end, Location where);
void inline_ptx(std::string_view ptx, int pack, bool is_pure, std::initializer_list<Input> operands,
                std::initializer_list<Element> types, Handle* results, Location where);

// The rest have the types of their entry points.
decltype(tw::barrier) barrier;
decltype(tw::break_if) break_if;
decltype(tw::continue_if) continue_if;
decltype(tw::grid_barrier) grid_barrier;
decltype(tw::release_next_grid) release_next_grid;
decltype(tw::return_if) return_if;
decltype(tw::wait_for_prior_grid) wait_for_prior_grid;

decltype(op::abandon_loop) abandon_loop;
decltype(op::add_to_view) add_to_view;
decltype(op::advance) advance;
decltype(op::arg_reduce) arg_reduce;
decltype(op::assume) assume;
decltype(op::atomic) atomic;
decltype(op::atomic_cas) atomic_cas;
decltype(op::binary) binary;
decltype(op::bitcast) bitcast;
decltype(op::broadcast_to) broadcast_to;
decltype(op::cluster_gather) cluster_gather;
decltype(op::cluster_reduce) cluster_reduce;
decltype(op::common_shape) common_shape;
decltype(op::compare) compare;
decltype(op::concat) concat;
decltype(op::convert) convert;
decltype(op::device_assert) device_assert;
decltype(op::device_print) device_print;
decltype(op::distance) distance;
decltype(op::divide) divide;
decltype(op::dot) dot;
decltype(op::dp4a) dp4a;
decltype(op::expand_dims) expand_dims;
decltype(op::flip) flip;
decltype(op::gather) gather;
decltype(op::histogram) histogram;
decltype(op::insert_axes) insert_axes;
decltype(op::interleave) interleave;
decltype(op::join) join;
decltype(op::ldexp) ldexp;
decltype(op::load) load;
decltype(op::load_view) load_view;
decltype(op::loop_index) loop_index;
decltype(op::make_view) make_view;
decltype(op::math) math;
decltype(op::narrow_view) narrow_view;
decltype(op::next_pass) next_pass;
decltype(op::open_loop) open_loop;
decltype(op::otherwise) otherwise;
decltype(op::pack_int4) pack_int4;
decltype(op::parameter) parameter;
decltype(op::permute) permute;
decltype(op::permute_view) permute_view;
decltype(op::reduce) reduce;
decltype(op::reduce_with) reduce_with;
decltype(op::reshape) reshape;
decltype(op::round_to) round_to;
decltype(op::scale_blocks) scale_blocks;
decltype(op::select) select;
decltype(op::select_view) select_view;
decltype(op::slice) slice;
decltype(op::sort) sort;
decltype(op::split) split;
decltype(op::squeeze) squeeze;
decltype(op::store) store;
decltype(op::store_view) store_view;
decltype(op::subview) subview;
decltype(op::transpose) transpose;
decltype(op::unary) unary;
decltype(op::unpack_int4) unpack_int4;
decltype(op::when) when;
decltype(op::while_condition) while_condition;
decltype(op::while_loop) while_loop;

}  // namespace tw::detail::build
