// The backward pass of a kernel over views, derived from its function. docs/guide/autodiff.md is the guide.
#pragma once

#include <tilewright/kernel.h>

#include <optional>

namespace tw {

/// A view of the forward launch, with its gradient.
template <class T, class G, int N>
struct WithGrad {
  TensorRef<T, N> values;
  std::optional<TensorRef<G, N>> gradient;
  bool is_saved = false;
};

/// For an output, `gradient` is read; for an input, it is overwritten. It has the view's sizes, and its element type or
/// `float`.
template <class T, class G, int N>
WithGrad<T, G, N> with_grad(const TensorRef<T, N>& values, const TensorRef<G, N>& gradient) {
  return {values, gradient};
}

/// An output that still holds what the forward launch stored. The backward pass reads that, and need not compute it.
template <class T, int N>
WithGrad<T, const float, N> saved(const TensorRef<T, N>& output) {
  return {output, std::nullopt, true};
}
template <class T, class G, int N>
WithGrad<T, G, N> saved(const TensorRef<T, N>& output, const TensorRef<G, N>& gradient) {
  return {output, gradient, true};
}

namespace detail {

class BackwardState;

/// What a backward launch adds to one argument of the forward launch.
struct GradientArgument {
  /// Of rank 0 if there is none.
  RunTimeValue view;
  std::array<std::int64_t, 10> extents = {};
  bool is_saved = false;
};

template <class P>
struct BackwardBinding {
  using Host = HostArgument<P>;
  static const Host& values(const Host& argument) { return argument; }
  static GradientArgument gradient(const Host&) { return {}; }
};

template <class T, int N>
struct BackwardBinding<View<T, N>> {
  struct Host {
    template <class Plain, std::enable_if_t<std::is_convertible_v<const Plain&, ViewArgument<T, N>>, int> = 0>
    Host(const Plain& view) : values(view) {}

    template <class U, class G>
    Host(const WithGrad<U, G, N>& pair) : values(pair.values) {
      static_assert(is_floating<std::remove_const_t<T>>, "only views of floats have gradients");
      gradient.is_saved = pair.is_saved;
      if (!pair.gradient) return;
      const ViewArgument<G, N> view(*pair.gradient);
      gradient.view = view.value();
      std::memcpy(gradient.extents.data(), gradient.view.extents, 2 * N * sizeof(std::int64_t));
    }

    ViewArgument<T, N> values;
    GradientArgument gradient;
  };
  static const ViewArgument<T, N>& values(const Host& argument) { return argument.values; }
  static GradientArgument gradient(const Host& argument) { return argument.gradient; }
};

template <class P>
using BackwardArgument = typename BackwardBinding<std::decay_t<P>>::Host;

/// The part of a Backward that does not depend on its parameters.
class TW_API BackwardBase {
 protected:
  BackwardBase(std::string_view name, const Options& options);

  /// These have a gradient for each parameter.
  void launch(const Stream& stream, const GridAt& grid, const Call& call, const GradientArgument* gradients) const;
  std::vector<CompiledKernel> compile(const Device& device, const GridAt& grid, const Call& call,
                                      const GradientArgument* gradients) const;

 private:
  std::shared_ptr<BackwardState> state_;
};

}  // namespace detail

template <class Signature>
class Backward;

/// The kernels that compute the gradients of a kernel's inputs from those of its outputs. Copies share them, and any
/// thread may launch.
template <class... P>
class Backward<void(P...)> : private detail::BackwardBase {
 public:
  /// `function` is that of the forward kernel, and `options` are for the backward kernels.
  template <class F>
  Backward(std::string_view name, F function, const Options& options = {}) : BackwardBase(name, options) {
    static_assert(std::is_pointer_v<F> || std::is_empty_v<F> || detail::holds_only_numbers<F>,
                  "a kernel's function may capture only numbers, by copy: see tw::unchanging");
    keep(std::move(function));
  }
  template <class F>
  Backward(std::string_view name, detail::Unchanging<F> function, const Options& options = {})
      : BackwardBase(name, options) {
    keep(std::move(function.function));
  }

  /// Takes the grid and the arguments of the forward launch, with `tw::with_grad` around each view that has a gradient.
  /// Gradients are summed in a fixed order.
  void launch(const Stream& stream, const detail::GridAt& grid, const detail::BackwardArgument<P>&... arguments) const {
    with_call([&](const auto& call, const auto* gradients) { BackwardBase::launch(stream, grid, call, gradients); },
              arguments...);
  }

  /// The derived kernels that such a launch would run, without the library's matmuls and sums. No memory is touched.
  std::vector<CompiledKernel> compile(const Device& device, const detail::GridAt& grid,
                                      const detail::BackwardArgument<P>&... arguments) const {
    std::vector<CompiledKernel> kernels;
    with_call([&](const auto& call,
                  const auto* gradients) { kernels = BackwardBase::compile(device, grid, call, gradients); },
              arguments...);
    return kernels;
  }

 private:
  template <class F>
  void keep(F function) {
    function_ = std::make_shared<const F>(std::move(function));
    invoke_ = [](const void* f, std::decay_t<P>&... parameters) { (*static_cast<const F*>(f))(parameters...); };
  }

  void with_call(detail::Callback<const detail::Call&, const detail::GradientArgument*> use,
                 const detail::BackwardArgument<P>&... arguments) const {
    using detail::BackwardBinding, detail::Binding;
    const auto trace = [&] {
      std::tuple<std::decay_t<P>...> parameters{
          Binding<std::decay_t<P>>::declare(BackwardBinding<std::decay_t<P>>::values(arguments))...};
      std::apply([&](auto&... each) { invoke_(function_.get(), each...); }, parameters);
    };
    detail::RunTimeValue values[(Binding<std::decay_t<P>>::kRunTimeValues + ... + 1)];
    std::size_t constant_ends[sizeof...(P) + 1];
    detail::Call call(trace);
    call.values = values;
    call.constant_ends = constant_ends;
    ((Binding<std::decay_t<P>>::add(call, BackwardBinding<std::decay_t<P>>::values(arguments)), call.end_parameter()),
     ...);
    const detail::GradientArgument gradients[] = {BackwardBinding<std::decay_t<P>>::gradient(arguments)..., {}};
    use(call, gradients);
  }

  std::shared_ptr<const void> function_;
  void (*invoke_)(const void*, std::decay_t<P>&...);
};

template <class F>
Backward(std::string_view, F, const Options& = {}) -> Backward<typename detail::SignatureOf<F>::type>;

}  // namespace tw
