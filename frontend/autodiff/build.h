// The tracer's side of <tilewright/vjp.h>, as frontend/trace/build.h is that of the language.
#pragma once

#include <tilewright/vjp.h>

namespace tw::detail::build {

struct Tape;

std::shared_ptr<const Tape> vjp(TileFunction function, const Input* inputs, int count, std::vector<Handle>& outputs);
void pull_back(const Tape& tape, const Input* output_gradients, Handle* input_gradients, Location where);

decltype(op::accumulate_grad) accumulate_grad;
decltype(op::custom_vjp) custom_vjp;
decltype(op::is_differentiating) is_differentiating;
decltype(op::stop_gradient) stop_gradient;

}  // namespace tw::detail::build
