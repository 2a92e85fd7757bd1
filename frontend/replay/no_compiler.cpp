// What is left of the tracer's and the compiler's services in a program that has neither.
#include <fmt/format.h>
#include <tilewright/language.h>

#include "frontend/explain/explain.h"
#include "frontend/jit/alias_check.h"
#include "frontend/jit/code_source.h"

namespace tw::detail {

// The bundle's code has the lines of the recorded program.
PinnedLine::PinnedLine(Location /*where*/) : is_outermost_(false) {}
PinnedLine::~PinnedLine() { static_cast<void>(is_outermost_); }
Location last_line() { return Location::here("", 0); }

// The recorded program passed these checks, so a kernel that fails one has changed.
void fail(Location where, const char* message) {
  throw KernelError(fmt::format("{}:{}: error: {}", where.file(), where.line(), message));
}

void fail_subscript(Subscript dim, int rank) {
  fail(dim.where, fmt::format("axis {} is out of range for a shape of rank {}", dim.index, rank).c_str());
}

std::size_t op::view_dimension(int dim, int rank, Location where) {
  if (dim < -rank || dim >= rank) fail_subscript({dim, where.file(), where.line()}, rank);
  return dim < 0 ? dim + rank : dim;
}

void op::check_cluster(int programs, Location where) {
  if (programs < 1 || programs > Cluster::kMaxSize)
    fail(where, fmt::format("a cluster has 1 to {} programs, not {}", Cluster::kMaxSize, programs).c_str());
}

void op::trace_fail(const FormatText& format, std::initializer_list<Shown> /*values*/) {
  fail(format.where, fmt::format("assertion failed: {}", format.text).c_str());
}

std::string compile_to_text(const CompileRequest& /*request*/, Stage /*stage*/) {
  throw LaunchError("a bundle holds only PTX; for the other stages, link libtilewright");
}

// These only report on a trace or a compile, or need the IR.
void op::trace_print(const FormatText& /*format*/, std::initializer_list<Shown> /*values*/) {}
void record_if_asked(const std::shared_ptr<Variant>& /*variant*/, const Backend* /*backend*/) {}
void explain::variant_if_asked(const Variant& /*variant*/) {}
void explain::launch_if_asked(const Variant& /*variant*/, const PendingLaunch& /*launch*/) {}
void check_aliasing(Backend& /*backend*/, const CompileRequest& /*request*/, const Dimensions& /*grid*/,
                    const RunTimeValues& /*arguments*/, std::span<const uint64_t> /*words*/) {}

}  // namespace tw::detail
