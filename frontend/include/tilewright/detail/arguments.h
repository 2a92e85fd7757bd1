// What the host may pass for each type of kernel parameter.
#pragma once

#include <tilewright/detail/call.h>
#include <tilewright/detail/parameters.h>
#include <tilewright/detail/run_time_arguments.h>

#include <type_traits>

namespace tw::detail {

/// How a parameter of type P travels from a launch to the trace. This is the case of a plain value, compiled in.
template <class P>
struct Binding {
  using Host = P;
  static constexpr int kRunTimeValues = 0;
  static void add(Call& call, const P& value) { add_key(call.constants, value); }
  static P declare(const P& value) { return value; }
};

template <class P, class Argument>
struct RunTimeBinding {
  using Host = Argument;
  static constexpr int kRunTimeValues = 1;
  static void add(Call& call, const Host& argument) { call.add(argument.value()); }
  static P declare(const Host&) { return Parameter<P>::declare(); }
};

template <class T>
struct Binding<Scalar<T>> : RunTimeBinding<Scalar<T>, ScalarArgument<T>> {};
template <class T>
struct Binding<Ptr<T>> : RunTimeBinding<Ptr<T>, PointerArgument<T>> {};
template <class T, int N>
struct Binding<View<T, N>> : RunTimeBinding<View<T, N>, ViewArgument<T, N>> {};

template <class P>
using HostArgument = typename Binding<std::decay_t<P>>::Host;

}  // namespace tw::detail
