// Reverse-mode differentiation of functions of tiles, inside a kernel. docs/guide/autodiff.md is the guide.
#pragma once

#include <tilewright/language/view.h>

#include <array>
#include <memory>
#include <tuple>
#include <utility>
#include <vector>

namespace tw {

/// The element type of the gradient of a tile of T: T itself, or f32 for fp8.
template <class T>
using GradientType = PromotedType<T>;

namespace detail {

/// The ops of one call of `tw::vjp`.
struct Tape;

/// Takes tiles, and appends those that it gives.
using TileFunction = Callback<const Handle*, std::vector<Variable>&>;

namespace op {
TW_API std::shared_ptr<const Tape> vjp(TileFunction function, const Input* inputs, int count,
                                       std::vector<Handle>& outputs);
TW_API void pull_back(const Tape& tape, const Input* output_gradients, Handle* input_gradients, Location where);
TW_API bool is_differentiating();
TW_API Handle stop_gradient(const Input& x, Location where);
/// `rule` takes the gradients of the outputs, and then the outputs.
TW_API std::vector<Handle> custom_vjp(TileFunction function, TileFunction rule, const Input* inputs, int count,
                                      Location where);
TW_API Handle accumulate_grad(const Input& data, const Input& gradient, std::int64_t element_bytes, Location where);
}  // namespace op

/// What a differentiated function returns: a tile, or a `std::tuple` or `std::pair` of them.
template <class Result>
struct TilesOf {
  static_assert(sizeof(Result*) == 0, "a differentiated function returns a tile, or a std::tuple of tiles");
};
template <class... Y>
struct TilesOf<std::tuple<Tile<Y>...>> {
  static_assert((is_floating<Y> && ...), "a differentiated function returns tiles of floats");
  using Tuple = std::tuple<Tile<Y>...>;
  using Gradients = std::tuple<Tile<AccumulatorType<Y>>...>;
};
template <class Y>
struct TilesOf<Tile<Y>> : TilesOf<std::tuple<Tile<Y>>> {};
template <class A, class B>
struct TilesOf<std::pair<A, B>> : TilesOf<std::tuple<A, B>> {};

template <class Tuple, std::size_t... I>
Tuple tiles_from(const Handle* handles, std::index_sequence<I...>) {
  return Tuple{std::tuple_element_t<I, Tuple>(handles[I])...};
}
template <class Tuple>
Tuple tiles_from(const Handle* handles) {
  return tiles_from<Tuple>(handles, std::make_index_sequence<std::tuple_size_v<Tuple>>());
}

/// The only tile of a tuple, or else the tuple.
template <class Tuple>
auto unwrapped(const Tuple& tiles) {
  if constexpr (std::tuple_size_v<Tuple> == 1) {
    return std::get<0>(tiles);
  } else {
    return tiles;
  }
}

template <class Result>
void append_tiles(std::vector<Variable>& all, const Result& result) {
  const typename TilesOf<Result>::Tuple tiles(result);
  std::apply([&](const auto&... each) { (all.push_back(each), ...); }, tiles);
}

template <class F, class... X>
using ResultOf = std::decay_t<std::invoke_result_t<F&, Tile<X>&...>>;

template <class... X, class F>
auto tile_function(F& function) {
  static_assert(sizeof...(X) > 0 && (is_floating<X> && ...),
                "the inputs of a differentiated function are tiles of floats: capture anything else");
  return [&function](const Handle* handles, std::vector<Variable>& results) {
    auto inputs = tiles_from<std::tuple<Tile<X>...>>(handles);
    append_tiles(results, std::apply(function, inputs));
  };
}

}  // namespace detail

template <class Outputs, class... X>
class Pullback;

/// Maps the gradients of a function's outputs to those of its inputs. It can be called any number of times.
template <class... Y, class... X>
class Pullback<std::tuple<Tile<Y>...>, X...> {
 public:
  explicit Pullback(std::shared_ptr<const detail::Tape> tape) : tape_(std::move(tape)) {}

  /// Each gradient must broadcast to its output's shape. Gives a tile for one input, and else a `std::tuple`.
  auto operator()(Argument<AccumulatorType<Y>>... gradients, Location where = Location::here()) const {
    const detail::Input given[] = {gradients...};
    detail::Handle results[sizeof...(X)];
    detail::op::pull_back(*tape_, given, results, where);
    return detail::unwrapped(detail::tiles_from<std::tuple<Tile<GradientType<X>>...>>(results));
  }

 private:
  /// It is const, since the tape is plain C++ state, which a traced loop or branch cannot replace.
  const std::shared_ptr<const detail::Tape> tape_;
};

/// The vector-Jacobian product, as in JAX. Traces `function(inputs...)`, and gives its result and its `Pullback`:
/// `auto [y, pullback] = tw::vjp(f, x, w); auto [dx, dw] = pullback(dy);`. Tiles that it captures are constants.
template <class F, class... X>
auto vjp(F&& function, const Tile<X>&... inputs) {
  using Outputs = typename detail::TilesOf<detail::ResultOf<F, X...>>::Tuple;
  const detail::Input given[] = {detail::as_is(inputs)...};
  std::vector<detail::Handle> outputs;
  auto tape = detail::op::vjp(detail::tile_function<X...>(function), given, sizeof...(X), outputs);
  return std::pair(detail::unwrapped(detail::tiles_from<Outputs>(outputs.data())),
                   Pullback<Outputs, X...>(std::move(tape)));
}

/// `x`, as a constant through which no gradient flows.
template <class T>
Tile<T> stop_gradient(const Tile<T>& x, Location where = Location::here()) {
  return detail::op::stop_gradient(detail::as_is(x), where);
}

/// `function` with a rule of its own in place of the derived one. `rule(dy, y, x...)` gives the gradient of each `x`;
/// for several outputs, `dy` and `y` are tuples. `dy` is f32 for narrow floats. Where nothing is being differentiated,
/// only `function` is traced.
template <class F, class Rule>
class CustomVjp {
 public:
  CustomVjp(F function, Rule rule, Location where)
      : function_(std::move(function)), rule_(std::move(rule)), where_(where) {}

  template <class... X>
  auto operator()(const Tile<X>&... inputs) const {
    using Tiles = detail::TilesOf<detail::ResultOf<const F, X...>>;
    using Outputs = typename Tiles::Tuple;
    const auto rule = [&](const detail::Handle* handles, std::vector<detail::Variable>& gradients) {
      const auto dy = detail::tiles_from<typename Tiles::Gradients>(handles);
      const auto y = detail::tiles_from<Outputs>(handles + std::tuple_size_v<Outputs>);
      detail::append_tiles(gradients, rule_(detail::unwrapped(dy), detail::unwrapped(y), inputs...));
    };
    const detail::Input given[] = {detail::as_is(inputs)...};
    const auto outputs =
        detail::op::custom_vjp(detail::tile_function<X...>(function_), rule, given, sizeof...(X), where_);
    return detail::unwrapped(detail::tiles_from<Outputs>(outputs.data()));
  }

 private:
  F function_;
  Rule rule_;
  Location where_;
};

template <class F, class Rule>
CustomVjp<F, Rule> custom_vjp(F function, Rule rule, Location where = Location::here()) {
  return {std::move(function), std::move(rule), where};
}

/// `data`, for use inside the function of a `tw::vjp`. The pullback atomically adds the gradient of each element that
/// is loaded through the result to the same element of `gradient`.
template <class T>
Ptr<const T> accumulate_grad(const Ptr<T>& data, const Ptr<AccumulatorType<std::remove_const_t<T>>>& gradient,
                             Location where = Location::here()) {
  static_assert(detail::is_floating<std::remove_const_t<T>>, "only floats have gradients");
  return detail::op::accumulate_grad(detail::as_is(data), detail::as_is(gradient), sizeof(T), where);
}

}  // namespace tw
