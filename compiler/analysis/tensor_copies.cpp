#include "compiler/analysis/tensor_copies.h"

#include "compiler/analysis/memory_order.h"
#include "compiler/options.h"
#include "dialects/layout/families.h"

using namespace mlir;

namespace tw::compiler {
namespace {

using layout::Point;
using layout::Shape;
using layout::SharedLayout;

constexpr int64_t kLargestBox = 256;
/// A swizzle repeats after this many rows, so a piece starts at a multiple of it.
constexpr int64_t kSwizzleRows = 8;

}  // namespace

std::optional<TensorPieces> piecesOf(Shape shape, const SharedLayout& shared, int64_t bytes, bool inPairs) {
  const int64_t inner = shared.order.front(), rows = shared.rows(shape), panels = shape[inner] / shared.panel;
  const int64_t width = shared.panel * bytes;
  const bool hasHardwareSwizzle =
      shared.phases == 1 ||
      (shared.granule * bytes == kVectorBytes && shared.phases == width / 16 && shared.rowsPerPhase * width == 128);
  if (!hasHardwareSwizzle || shape[inner] % shared.panel != 0 || width % kVectorBytes != 0 ||
      shared.order != layout::orderFrom(inner, shape.size()) || (panels > 1 && rows % kSwizzleRows != 0))
    return std::nullopt;
  TensorPieces pieces{Point(shape)};
  pieces.box[inner] = shared.panel;
  // Only the outermost dimension can be cut and leave each piece contiguous.
  const auto outer =
      llvm::find_if(llvm::reverse(shared.order), [&](int64_t dim) { return dim == inner || shape[dim] > 1; });
  int64_t parts = 1;
  if (*outer != inner) {
    const auto partsFor = [&](bool needsPairs) -> int64_t {
      for (int64_t count = 1; count <= shape[*outer]; ++count)
        if (shape[*outer] % count == 0 && shape[*outer] / count <= kLargestBox &&
            (count == 1 || rows / count % kSwizzleRows == 0) && (!needsPairs || count * panels % 2 == 0))
          return count;
      return 0;
    };
    parts = partsFor(inPairs);
    if (parts == 0) parts = std::max<int64_t>(partsFor(false), 1);
    pieces.box[*outer] /= parts;
  }
  if (*llvm::max_element(pieces.box) > kLargestBox) return std::nullopt;
  for (const int64_t panel : llvm::seq(panels))
    for (const int64_t part : llvm::seq(parts)) {
      Point& origin = pieces.origins.emplace_back(shape.size(), 0);
      origin[*outer] = part * pieces.box[*outer];
      origin[inner] = panel * shared.panel;
    }
  return pieces;
}

TensorPieces piecesOf(tgpu::CopyTensorOp copy) {
  const tgpu::BufferType buffer = copy.getBuffer().getType();
  return piecesOf(buffer.getShape(), buffer.getLayout(), buffer.getElementBytes(), copy.getCommon() != nullptr)
      .value_or(TensorPieces());
}

bool allowsTma(Operation* op) { return targetOf(op).has_tma && allows(op, tile::kTma) && allows(op, tile::kSwizzle); }

llvm::SetVector<Operation*> sourcesOf(ValueRange tiles, bool pastLoops) {
  llvm::SetVector<Value> reached(tiles.begin(), tiles.end());
  llvm::SetVector<Operation*> sources;
  for (size_t next = 0; next < reached.size(); ++next) {
    auto result = dyn_cast<OpResult>(reached[next]);
    if (!result || !isa<RankedTensorType>(result.getType())) continue;
    Operation* op = result.getOwner();
    sources.insert(op);
    if (auto loop = dyn_cast<scf::WhileOp>(op); loop && pastLoops) {
      const Value passed = loop.getConditionOp().getArgs()[result.getResultNumber()];
      const auto* carried = llvm::find(loop.getBeforeArguments(), passed);
      reached.insert(
          carried == loop.getBeforeArguments().end() ? passed : loop.getYieldOp().getOperand(carried->getArgNumber()));
    } else if (isa<scf::ForOp, scf::IfOp>(op) && pastLoops) {
      for (Region& region : op->getRegions())
        reached.insert(region.front().getTerminator()->getOperand(result.getResultNumber()));
    } else if (op->getNumRegions() == 0 && isMemoryEffectFree(op) && !isa<tile::DotOp>(op)) {
      reached.insert_range(op->getOperands());
    }
  }
  return sources;
}

llvm::SetVector<Operation*> sourcesOfDots(Operation* kernel) {
  SmallVector<Value> operands;
  kernel->walk([&](tile::DotOp dot) { operands.append({dot.getLhs(), dot.getRhs()}); });
  return sourcesOf(operands, /*pastLoops=*/false);
}

DenseMap<Operation*, int64_t> slotsOfLoads(Operation* kernel) {
  DenseMap<Operation*, int64_t> slots;
  DenseSet<Operation*> outerLoops;
  kernel->walk([&](Operation* op) {
    if (!isProducerLoad(op)) return;
    slots[op] = 1;
    for (Operation* loop = loopAround(op); loop; loop = loopAround(loop)) outerLoops.insert(loopAround(loop));
  });
  for (auto& [load, count] : slots)
    if (Operation* loop = loopAround(load); loop && !outerLoops.contains(loop)) count = stagesOf(loop);
  return slots;
}

SharedLayout tensorBufferLayout(Shape shape, int64_t inner, int64_t bytes) {
  const Point order = layout::orderFrom(inner, shape.size());
  const SharedLayout standard = SharedLayout::standard(shape, order, bytes);
  const SharedLayout plain{order, shape[inner]};
  // Rows of an odd number of vectors spread over the banks as they are, and take one copy in place of one for each.
  if (standard.phases == 1 && piecesOf(shape, plain, bytes)) return plain;
  return piecesOf(shape, standard, bytes) ? standard : plain;
}

int64_t narrowestPanel(Type tile, bool isAlongRows) {
  return std::max<int64_t>(8, isAlongRows ? kVectorBytes / tgpu::bytesOf(tile) : 1);
}

std::vector<layout::Layout> tensorStoreLayouts(Type tile, int64_t inner, int64_t warps) {
  const Shape shape = tile::shapeOf(tile);
  std::vector<layout::Layout> layouts;
  if (shape.size() != 2) return layouts;
  for (const int64_t across : {inner, 1 - inner}) {
    const int64_t rows = shape[1 - across], columns = shape[across], least = narrowestPanel(tile, across == inner);
    for (const int64_t down : llvm::seq_inclusive<int64_t>(1, warps))
      if (warps % down == 0 && rows % (kWarpRows * down) == 0 && columns % (least * (warps / down)) == 0)
        layouts.push_back(
            layout::accumulator({rows, columns}, {down, warps / down}, warps).permuted({1 - across, across}));
  }
  return layouts;
}

StoredAccumulator::StoredAccumulator(tgpu::StoreTensorOp store)
    : type(store.getValue().getType()),
      isTransposed(tgpu::layoutOf(type).lanes().front().isAlong(0)),
      isAlongRows(isTransposed == (store.getInner() == 0)) {
  if (isTransposed)
    type = tgpu::withLayout(RankedTensorType::get({type.getDimSize(1), type.getDimSize(0)}, type.getElementType()),
                            tgpu::layoutOf(type).permuted({1, 0}));
}

int64_t panelsOfWarp(tgpu::StoreTensorOp store) {
  return store.getValue().getType().getNumElements() /
         ShapedType::getNumElements(store.getScratch().getType().getShape());
}

}  // namespace tw::compiler
