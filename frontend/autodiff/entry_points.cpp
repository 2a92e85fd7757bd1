// The ops of <tilewright/vjp.h>. Like frontend/trace/entry_points.cpp, this is compiled with and without the tracer.
#include "frontend/autodiff/build.h"
#include "frontend/trace/logged_call.h"

namespace tw::detail {

using logged::array, logged::call, logged::Mapping, logged::Results, logged::Unlogged;

struct Tape {
  /// Null with no tracer.
  std::shared_ptr<const build::Tape> ops;
  int inputs = 0, outputs = 0;
  /// Tells the log which `tw::vjp` a pullback is of.
  std::int64_t number = 0;
};

// The tracer's functions, in the forms that a log can follow.
namespace adapted {

inline std::vector<Handle> vjp(TileFunction function, const Input* inputs, int count, Tape* tape) {
  std::vector<Handle> outputs;
  tape->ops = build::vjp(function, inputs, count, outputs);
  return outputs;
}

inline void pull_back(const Tape* tape, std::int64_t /*number*/, const Input* output_gradients, Handle* input_gradients,
                      Location where) {
  build::pull_back(*tape->ops, output_gradients, input_gradients, where);
}

inline std::int64_t is_differentiating() { return build::is_differentiating() ? 1 : 0; }

}  // namespace adapted

std::shared_ptr<const Tape> op::vjp(TileFunction function, const Input* inputs, int count,
                                    std::vector<Handle>& outputs) {
  Tape tape{.inputs = count, .number = CallLog::current() ? CallLog::current()->call_count() : 0};
  outputs = call<adapted::vjp>(__func__, Mapping{function, count}, array(inputs, count), count, Unlogged<Tape*>{&tape});
  tape.outputs = static_cast<int>(outputs.size());
  return std::make_shared<Tape>(std::move(tape));
}

void op::pull_back(const Tape& tape, const Input* output_gradients, Handle* input_gradients, Location where) {
  call<adapted::pull_back>(__func__, Unlogged<const Tape*>{&tape}, tape.number, array(output_gradients, tape.outputs),
                           Results{input_gradients, tape.inputs}, where);
}

bool op::is_differentiating() { return call<adapted::is_differentiating>(__func__) != 0; }

Handle op::stop_gradient(const Input& x, Location where) { return call<build::stop_gradient>(__func__, x, where); }

std::vector<Handle> op::custom_vjp(TileFunction function, TileFunction rule, const Input* inputs, int count,
                                   Location where) {
  const bool needs_rule = is_differentiating();
  int rule_inputs = 0;
  const auto counted = [&](const Handle* handles, std::vector<Variable>& outputs) {
    function(handles, outputs);
    if (needs_rule) rule_inputs = 2 * static_cast<int>(outputs.size());
  };
  return call<build::custom_vjp>(__func__, Mapping{counted, count}, Mapping{rule, rule_inputs}, array(inputs, count),
                                 count, where);
}

Handle op::accumulate_grad(const Input& data, const Input& gradient, std::int64_t element_bytes, Location where) {
  return call<build::accumulate_grad>(__func__, data, gradient, element_bytes, where);
}

}  // namespace tw::detail
