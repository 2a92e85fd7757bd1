// The reference for `tw::vjp`: central differences of the function itself, in f64 on the interpreter.
#pragma once

#include <tilewright/tilewright.h>

#include <functional>
#include <vector>

namespace tw::test {

using Real = Tile<double>;
using Function = std::function<Real(const Real&, const Real&)>;

struct Inputs {
  Shape a = {3, 5}, b = {3, 5};
  /// The elements are drawn from this range.
  double low = -2, high = 2;
  unsigned seed = 1;
};

std::vector<double> random_values(std::int64_t count, double low, double high, unsigned seed);

/// Checks the gradient of each element of both inputs, for a random gradient of the output.
void check_gradients(const Function& function, const Inputs& inputs = {},
                     const Device& device = Device::open("interp"));

}  // namespace tw::test
