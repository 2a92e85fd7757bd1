#include <tilewright/language/cluster.h>

#include "frontend/trace/conversion.h"
#include "frontend/trace/elementwise.h"

namespace tw::detail {
namespace {

using mlir::Value;
using tracer::Site;

static_assert(Cluster::kMaxSize == tile::kMaxCluster);

llvm::SmallVector<Value> parts_of(Site& site, Value value, int programs) {
  if (programs == 1) return {value};
  const tracer::ExtentsRef shape = tracer::shape_of(value);
  const Value source = shape.empty() ? site.reshape(value, {1}) : value;
  auto op = site.create<tile::ClusterGatherOp>(llvm::SmallVector<mlir::Type>(programs, source.getType()), source);
  return llvm::map_to_vector(op.getResults(), [&](Value part) { return site.reshape(part, shape); });
}

}  // namespace

void op::check_cluster(int programs, Location where) {
  if (programs < 1 || programs > tile::kMaxCluster)
    Site(where).fail("a cluster has 1 to {} programs, not {}", tile::kMaxCluster, programs);
}

void build::cluster_gather(const Input& x, Handle* results, int programs, Location where) {
  Site site(where);
  for (const Value part : parts_of(site, site.use(x), programs)) *results++ = site.result_like(part, x);
}

Handle build::cluster_reduce(Binary kind, const Input& x, int programs, Keep keep, Location where) {
  Site site(where);
  const DType type = x.element.dtype;
  if (keeps(keep, keep_nan)) kind = kind == Binary::maximum ? Binary::maximum_or_nan : Binary::minimum_or_nan;
  const llvm::SmallVector<Value> parts = parts_of(site, tracer::widen_fp8(site, site.use(x), type), programs);
  Value total = parts.front();
  for (const Value part : llvm::drop_begin(parts)) total = tracer::binary(site, kind, type, total, part);
  return site.result_like(tracer::narrow_fp8(site, total, type), x);
}

}  // namespace tw::detail
