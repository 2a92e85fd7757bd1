// A body is traced once but may run any number of times, so plain C++ state that it changes would be silently wrong.
// Tracing it again shows most such changes as a different constant or op.
#include "frontend/trace/regions.h"

namespace tw::tracer {
namespace {

class Comparison {
 public:
  bool same(mlir::Block& first, mlir::Block& second) {
    if (first.getArgumentTypes() != second.getArgumentTypes()) return false;
    for (auto [a, b] : llvm::zip(first.getArguments(), second.getArguments())) twins_[a] = b;
    for (auto [a, b] : llvm::zip(first, second)) {
      if (same(a, b)) continue;
      if (culprit == nullptr) culprit = &a;
      return false;
    }
    return first.getOperations().size() == second.getOperations().size();
  }

  bool same(mlir::Value first, mlir::Value second) const {
    return second == (first ? twins_.lookup_or(first, first) : first);
  }

  /// The first op that differs, if there is one.
  mlir::Operation* culprit = nullptr;

 private:
  bool same(mlir::Operation& first, mlir::Operation& second) {
    if (first.getName() != second.getName() || first.getRawDictionaryAttrs() != second.getRawDictionaryAttrs() ||
        !first.getName().compareOpProperties(first.getPropertiesStorage(), second.getPropertiesStorage()) ||
        first.getResultTypes() != second.getResultTypes() || first.getNumOperands() != second.getNumOperands())
      return false;
    for (auto [a, b] : llvm::zip(first.getOperands(), second.getOperands()))
      if (!same(a, b)) return false;
    for (auto [a, b] : llvm::zip(first.getResults(), second.getResults())) twins_[a] = b;
    for (auto [a, b] : llvm::zip(first.getRegions(), second.getRegions()))
      if (a.empty() != b.empty() || (!a.empty() && !same(a.front(), b.front()))) return false;
    return true;
  }

  llvm::DenseMap<mlir::Value, mlir::Value> twins_;
};

}  // namespace

void check_same(Site& site, const Scope& first, const Scope& second) {
  Comparison comparison;
  const bool is_same = comparison.same(*first.block, *second.block) &&
                       std::ranges::equal(first.notes, second.notes, [&](const Note& a, const Note& b) {
                         return a.variable == b.variable && comparison.same(a.exit.value, b.exit.value);
                       });
  if (!is_same) {
    const std::string place =
        comparison.culprit ? fmt::format(", first at {}", describe(line_of(comparison.culprit, site.where))) : "";
    site.fail(
        "the body of this {} changes plain C++ state: tracing it again gave other ops{}\n"
        "  the body is recorded once, however often it runs; keep what changes in a tile, such as a tw::Index",
        first.kind == ScopeKind::loop ? "loop" : "branch", place);
  }
  second.block->erase();
}

}  // namespace tw::tracer
