#include <tilewright/detail/variable.h>
#include <tilewright/error.h>

#include "frontend/trace/regions.h"
#include "frontend/trace/site.h"

namespace tw::detail {

using tracer::Site;
using tracer::Tracer;

Handle build::declare() noexcept {
  Tracer* tracer = Tracer::current();
  return tracer ? tracer->handle(tracer->declare({}, tracer->recorder.copy_of({}))) : Handle();
}

Handle build::copy(Handle source) noexcept {
  Tracer* tracer = Tracer::current();
  return tracer ? tracer->handle(tracer->declare_copy(source)) : Handle();
}

Handle build::assign(Handle variable, Handle source) noexcept {
  Tracer* tracer = Tracer::current();
  if (tracer == nullptr) return variable;
  tracer::open_guard_if_needed(*tracer);
  if (!tracer->owns(variable)) return copy(source);
  tracer->assign(variable.index, source);
  return variable;
}

void build::release(Handle variable) noexcept {
  Tracer* tracer = Tracer::current();
  if (tracer != nullptr && tracer->owns(variable)) tracer->release(variable.index);
}

Shape build::shape(const Variable& variable, Location where) {
  return Shape(tracer::shape_of(Site::unrecorded(where).read(variable).value).vec());
}

std::int64_t build::element_count(const Variable& variable, Location where) {
  return tracer::count_of(tracer::shape_of(Site::unrecorded(where).read(variable).value));
}

std::int64_t build::extent(const Variable& variable, Dimension dim, Location where) {
  Site site = Site::unrecorded(where);
  const auto extents = tracer::shape_of(site.read(variable).value);
  return extents[site.check_axis(dim.index, extents)];
}

PinnedLine::PinnedLine(Location where) : is_outermost_(Tracer::current() && !Tracer::current()->pinned) {
  if (is_outermost_) Tracer::current()->pinned = where;
}

PinnedLine::~PinnedLine() {
  if (is_outermost_) Tracer::current()->pinned.reset();
}

void fail(Location where, const char* message) { Site(where).fail("{}", message); }

void fail_subscript(Subscript dim, int rank) {
  throw KernelError(
      tracer::error_text(dim.where, fmt::format("axis {} is out of range for a shape of rank {}", dim.index, rank)));
}

Location last_line() { return Tracer::current() ? Tracer::current()->last_line : tracer::kNowhere; }

}  // namespace tw::detail
