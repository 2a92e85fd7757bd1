#include "frontend/trace/site.h"

namespace tw::detail {
namespace {

template <class Op>
Handle ask_grid(int axis, Location where) {
  tracer::Site site(where);
  if (axis < 0 || axis > 2) site.fail("axis {} is out of range for the grid, whose axes are 0, 1 and 2", axis);
  return site.result(site.create<Op>(site.builder.getI64Type(), axis), tracer::kIndex);
}

}  // namespace

Handle build::program_id(Dimension axis, Location where) { return ask_grid<tile::ProgramIdOp>(axis.index, where); }

Handle build::num_programs(Dimension axis, Location where) { return ask_grid<tile::NumProgramsOp>(axis.index, where); }

void build::barrier(Location where) { tracer::Site(where).create<tile::BarrierOp>(); }

void build::grid_barrier(Location where) { tracer::Site(where).create<tile::GridBarrierOp>(); }

void build::wait_for_prior_grid(Location where) { tracer::Site(where).create<tile::WaitForPriorGridOp>(); }

void build::release_next_grid(Location where) { tracer::Site(where).create<tile::ReleaseNextGridOp>(); }

}  // namespace tw::detail
