#include "compiler/analysis/reach/computed_addresses.h"

#include <llvm/ADT/SetVector.h>

#include "dialects/tile/tile.h"

using namespace mlir;

namespace tw::compiler {

bool writesComputedAddresses(func::FuncOp kernel) {
  llvm::SetVector<Operation*> reached;
  kernel.walk([&](Operation* op) {
    if (isa<tile::IntToPtrOp, tile::LoadOp, tile::LoadViewOp, tile::AtomicOp, tile::AtomicCasOp>(op) &&
        isa<tile::PointerType>(getElementTypeOrSelf(op->getResult(0))))
      reached.insert(op);
  });
  for (size_t i = 0; i < reached.size(); ++i) {
    for (Operation* user : reached[i]->getUsers()) {
      if (isa<tile::LoadOp, tile::LoadViewOp>(user)) continue;
      // A loop or a branch may hand the address to a store.
      if (!isMemoryEffectFree(user) || user->getNumRegions() > 0 || user->getNumResults() == 0) return true;
      reached.insert(user);
    }
  }
  return false;
}

}  // namespace tw::compiler
