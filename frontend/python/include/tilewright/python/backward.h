// Makes the derived backward pass of a kernel over views callable from Python, for tilewright.torch.
#pragma once

#include <tilewright/backward.h>
#include <tilewright/python/entries.h>

namespace tw::detail::python {

/// What is read for a parameter in a backward launch.
template <class P>
struct Paired {
  static constexpr bool kHasGradient = false, kIsOutput = false;
  using Read = typename OnHost<P>::type;
  static decltype(auto) argument(const Stream& stream, const Read& value) { return launch_argument(stream, value); }
};
template <class T>
struct Paired<Ptr<T>> {
  static constexpr bool kHasGradient = false, kIsOutput = !std::is_const_v<T>;
  using Read = ArrayPointer<T>;
  static auto argument(const Stream& stream, const Read& value) { return launch_argument(stream, value); }
};
template <class T, int N>
  requires is_element<T>
struct Paired<View<T, N>> {
  static constexpr bool kIsOutput = !std::is_const_v<T>;
  static constexpr bool kHasGradient = is_floating<std::remove_const_t<T>> && sizeof(T) > 1;
  using Gradient = std::conditional_t<kIsOutput, const T, std::remove_const_t<T>>;

  /// Only the sizes of an output that is not saved count.
  struct Read {
    TensorRef<T, N> values;
    std::optional<TensorRef<Gradient, N>> gradient;
    bool is_saved;
  };

  static auto argument(const Stream&, const Read& pair) {
    const auto values = kIsOutput && !pair.is_saved ? TensorRef<T, N>(nullptr, pair.values.sizes()) : pair.values;
    if constexpr (kHasGradient) {
      return WithGrad<T, Gradient, N>{values, pair.gradient, pair.is_saved};
    } else {
      return values;
    }
  }
};

template <class P>
typename Paired<P>::Read read_paired(Caller& caller, std::size_t index) {
  if constexpr (requires { typename Paired<P>::Gradient; }) {
    using Read = typename Paired<P>::Read;
    const std::span<const Object> given = caller.items(caller.positional(index), 3);
    const auto item = [&](std::size_t place) { return given.empty() ? nullptr : given[place]; };
    return {python::read<decltype(Read::values)>(caller, item(0)),
            python::read<decltype(Read::gradient)>(caller, item(1)), python::read<bool>(caller, item(2))};
  } else {
    return read_parameter<typename Paired<P>::Read>(caller, index);
  }
}

template <class P>
inline constexpr bool is_untyped_view = false;
template <class T, int N>
inline constexpr bool is_untyped_view<View<T, N>> = std::is_void_v<T>;

template <class Other>
void add_backward(Entries&, const std::string&, const Other&) {}

/// "NAME.backward" takes each view as a tuple of its values, its gradient or None, and whether it is saved.
/// "NAME.parameter" tells of one parameter: 1 if it is a view, plus 2 if it is written, or -1 past the last.
template <class... P>
  requires((Paired<std::decay_t<P>>::kHasGradient || ...) && !(is_untyped_view<std::decay_t<P>> || ...))
void add_backward(Entries& entries, const std::string& name, void (*function)(P...)) {
  const auto launch = [backward = Backward<void(P...)>(name, function)](Caller& caller) {
    std::size_t index = 0;
    const std::tuple<typename Paired<std::decay_t<P>>::Read...> arguments{
        read_paired<std::decay_t<P>>(caller, index++)...};
    const GridAt grid(caller.grid(), "", 0);
    if (const Stream* stream = caller.start(sizeof...(P)))
      std::apply(
          [&](const auto&... each) {
            backward.launch(*stream, grid, Paired<std::decay_t<P>>::argument(*stream, each)...);
          },
          arguments);
  };
  const auto describe = [](Caller& caller) {
    const int kinds[] = {(requires { typename Paired<std::decay_t<P>>::Gradient; } ? 1 : 0) +
                         (Paired<std::decay_t<P>>::kIsOutput ? 2 : 0)...};
    const auto index = read_parameter<std::size_t>(caller, 0);
    caller.give(index < sizeof...(P) ? kinds[index] : -1);
  };
  entries.push_back({name + ".backward", true, false, launch});
  entries.push_back({name + ".parameter", false, true, describe});
}

}  // namespace tw::detail::python
