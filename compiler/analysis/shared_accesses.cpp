#include "compiler/analysis/shared_accesses.h"

#include <llvm/ADT/SmallSet.h>

#include "compiler/analysis/accesses.h"
#include "compiler/analysis/shape_maps.h"
#include "dialects/layout/families.h"

using namespace mlir;

namespace tw::compiler {
namespace {

using layout::Digit;
using layout::Layout;
using layout::Point;
using layout::Shape;
using layout::SharedLayout;

constexpr int64_t kBanks = 32, kBankBytes = 4, kWaveBytes = kBanks * kBankBytes;

/// The passes over the banks that one instruction takes, given the first byte of each of its pieces.
int64_t wavefronts(ArrayRef<int64_t> addresses, int64_t pieceBytes) {
  const size_t together = std::min<size_t>(addresses.size(), kWaveBytes / pieceBytes);
  int64_t total = 0;
  for (; !addresses.empty(); addresses = addresses.drop_front(together)) {
    std::array<llvm::SmallSet<int64_t, 4>, kBanks> words;
    size_t deepest = 1;
    for (const int64_t address : addresses.take_front(together)) {
      auto& bank = words[llvm::mod(address / kBankBytes, kBanks)];
      bank.insert(address / kBankBytes);
      deepest = std::max(deepest, bank.size());
    }
    total += static_cast<int64_t>(deepest);
  }
  return total;
}

/// Judges all of a tile's accesses by the first of its first warp.
int64_t accessCost(RankedTensorType tile, AffineMap map, const SharedLayout& shared, Shape shape, bool useMatrices) {
  const Layout& layout = tgpu::layoutOf(tile);
  const int64_t bytes = tgpu::bytesOf(tile);
  const auto addressOf = [&](Shape point) { return shared.offsetOf(evaluate(map, point), shape) * bytes; };
  const auto along = [&](int64_t dim, int64_t distance) {
    return layout::pointOf(Digit{2, dim, distance}, 1, tile.getRank());
  };
  SmallVector<int64_t, layout::kLanes> addresses;
  const MatrixAccess matrices =
      useMatrices && map.isIdentity() ? matrixAccess(layout, shared, shape, bytes) : MatrixAccess::None;
  if (matrices != MatrixAccess::None) {
    const int64_t across = layout.lanes()[matrices == MatrixAccess::Plain ? 1 : 0].dim;
    for (const int64_t row : llvm::seq(8)) addresses.push_back(addressOf(along(across, row)));
    return layout.registerCount() * bytes / 4 * (4 * wavefronts(addresses, kVectorBytes) + 1) / 4;
  }
  int64_t vector = 1;
  const int64_t origin = addressOf(along(0, 0));
  for (const int64_t dim : llvm::seq(tile.getRank()))
    for (int64_t length = 2;
         layout.run(dim) % length == 0 && length * bytes <= kVectorBytes && length <= shared.run() &&
         addressOf(along(dim, length - 1)) == origin + (length - 1) * bytes;
         length *= 2)
      vector = std::max(vector, length);
  for (const int64_t lane : llvm::seq(layout::kLanes))
    addresses.push_back(addressOf(layout::pointOf(layout.lanes(), lane, tile.getRank())));
  return layout.registerCount() / vector * (wavefronts(addresses, vector * bytes) + 1);
}

}  // namespace

SharedLayout rowMajor(Shape shape) { return {layout::orderFrom(std::ssize(shape) - 1, shape.size()), shape.back()}; }

MatrixAccess matrixAccess(const Layout& layout, const SharedLayout& shared, Shape bufferShape, int64_t bytes) {
  const layout::Digits& lanes = layout.lanes();
  if (bytes > 4 || lanes.size() != 2 || shared.run() * bytes % kVectorBytes != 0 || layout.hasPadding(bufferShape))
    return MatrixAccess::None;
  const int64_t perWord = 4 / bytes, quad = lanes[0].dim, group = lanes[1].dim;
  if (lanes[0] != Digit{4, quad, perWord} || lanes[1] != Digit{8, group, 1} || quad == group ||
      layout.run(quad) != perWord)
    return MatrixAccess::None;
  if (shared.order[0] == quad) return MatrixAccess::Plain;
  return shared.order[0] == group && bytes == 2 ? MatrixAccess::Transposed : MatrixAccess::None;
}

SharedLayout bestSharedLayout(RankedTensorType from, RankedTensorType to, AffineMap map, bool hasStoreMatrix) {
  const Shape shape = from.getShape();
  const int64_t bytes = tgpu::bytesOf(from);
  const AffineMap identity = AffineMap::getMultiDimIdentityMap(shape.size(), from.getContext());
  const bool writesMatrices = hasStoreMatrix && !tgpu::layoutOf(from).isReplicated();
  SharedLayout best;
  int64_t lowest = INT64_MAX;
  const auto consider = [&](const SharedLayout& shared) {
    const int64_t cost =
        accessCost(from, identity, shared, shape, writesMatrices) + accessCost(to, map, shared, shape, true);
    if (cost >= lowest) return;
    lowest = cost;
    best = shared;
  };
  for (const int64_t dim : llvm::reverse(llvm::seq(from.getRank()))) {
    const Point order = layout::orderFrom(dim, shape.size());
    consider({order, shape[dim]});
    if (shape[dim] * bytes % kVectorBytes != 0 || from.getNumElements() * bytes <= kWaveBytes) continue;
    const SharedLayout standard = SharedLayout::standard(shape, order, bytes);
    if (standard.rows(shape) == 1) continue;
    for (int64_t granule = standard.granule; granule >= 1 && granule * bytes >= kBankBytes; granule /= 2)
      for (const int64_t rows : {1, 2, 4, 8, 16})
        consider({order, standard.panel, granule, rows, standard.panel / granule});
    if (standard.panel * bytes >= 64)
      consider({order, standard.panel, 2 * standard.granule, standard.rowsPerPhase, standard.phases / 2});
  }
  return best;
}

int64_t scanScratchElements(const Layout& layout, int64_t axis) {
  int64_t elements = 0;
  for (const Digit& exchanged : layout.warps()) {
    if (!exchanged.isAlong(axis)) continue;
    int64_t totals = layout.registerCount() * layout::kLanes * layout.warpCount();
    for (const Digit& digit : llvm::concat<const Digit>(layout.registers(), layout.lanes()))
      if (digit.isAlong(axis) && digit.stride < exchanged.stride) totals /= digit.radix;
    elements += totals;
  }
  return elements;
}

}  // namespace tw::compiler
