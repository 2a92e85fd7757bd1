// Data for `tw::bind` whose gradient a pullback adds to memory.
#pragma once

#include <tilewright/bind.h>
#include <tilewright/vjp.h>

namespace tw {

/// What `tw::accumulate_grad` gives on the host. In the kernel it converts to a `View<const T, N>` or a `Ptr<const T>`.
template <class T, int N>
class AccumulatedGrad {
 public:
  AccumulatedGrad(TensorRef<const T, N> values, TensorRef<AccumulatorType<T>, N> gradient)
      : values_(std::move(values)), gradient_(std::move(gradient)) {
    if (values_.sizes() != gradient_.sizes() || values_.strides() != gradient_.strides())
      throw LaunchError("tw::accumulate_grad: the gradient must have the sizes and the strides of its values");
  }

  operator Ptr<const T>() const {
    const auto& [values, gradient] = traced_.value();
    if (!detail::op::is_differentiating()) return values.data();
    return accumulate_grad(values.data(), gradient.data());
  }

  operator View<const T, N>() const {
    std::array<Index, N> sizes, strides;
    for (int dim = 0; dim < N; ++dim) {
      sizes[dim] = traced_.value().first.size(dim);
      strides[dim] = traced_.value().first.stride(dim);
    }
    return {operator Ptr<const T>(), sizes, strides};
  }

 private:
  friend struct detail::Binding<AccumulatedGrad>;

  TensorRef<const T, N> values_;
  TensorRef<AccumulatorType<T>, N> gradient_;
  std::optional<std::pair<View<const T, N>, View<AccumulatorType<T>, N>>> traced_;
};

/// Pairs bound data with a gradient of the same sizes and strides, to which pullbacks add atomically.
template <class T, class G, int N>
auto accumulate_grad(const TensorRef<T, N>& values, const TensorRef<G, N>& gradient) {
  return AccumulatedGrad<typename detail::OwnName<T>::Plain, N>(values, gradient);
}

namespace detail {

template <class T, int N>
struct Binding<AccumulatedGrad<T, N>> {
  using Values = View<const T, N>;
  using Gradient = View<AccumulatorType<T>, N>;
  static constexpr int kRunTimeValues = 2;

  struct Host {
    Host(const AccumulatedGrad<T, N>& given) : pair(given), values(given.values_), gradient(given.gradient_) {}
    AccumulatedGrad<T, N> pair;
    HostArgument<Values> values;
    HostArgument<Gradient> gradient;
  };

  static void add(Call& call, const Host& host) {
    call.add(host.values.value());
    call.add(host.gradient.value());
  }
  static AccumulatedGrad<T, N> declare(const Host& host) {
    AccumulatedGrad<T, N> pair = host.pair;
    const Values values = Parameter<Values>::declare();
    pair.traced_.emplace(values, Parameter<Gradient>::declare());
    return pair;
  }
};

}  // namespace detail
}  // namespace tw
