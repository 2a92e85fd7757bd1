// The kernels of kernel_op_test.py.
#include <tilewright/any_view.h>
#include <tilewright/tilewright.h>

template <class T>
void gated_norm(tw::View<T, 2> out, tw::View<const T, 2> in, tw::View<const T, 1> weight, tw::Scalar<T> epsilon,
                int width) {
  auto x = in.load({tw::program_id(0), 0}, {width});
  auto unit = x * tw::rsqrt(tw::sum(x * x) / tw::cast<T>(in.size(1)) + epsilon);
  out.store({tw::program_id(0), 0}, unit * tw::sigmoid(unit * weight.load({0}, {width})));
}

void linear_tanh(tw::View<const double, 2> a, tw::View<const double, 2> b, tw::View<double, 2> out,
                 tw::View<double, 2> before) {
  auto row = tw::program_id(0) * 4, col = tw::program_id(1) * 4;
  auto acc = tw::zeros<double>({4, 4});
  for (auto k : tw::range(0, a.size(1), 4)) acc += tw::dot(a.load({row, k}, {4, 4}), b.load({k, col}, {4, 4}));
  before.store({row, col}, acc);
  out.store({row, col}, tw::tanh(acc));
}

void through_pointer(tw::View<float, 1> out, tw::Ptr<const float> in) { out.store({0}, tw::load(in)); }

void from_any_type(tw::View<float, 1> out, tw::View<const void, 1> in) { out.store({0}, in.load<float>({0}, {4})); }
