#include "compiler/interp/memory.h"

#include "dialects/tile/tile.h"

using namespace mlir;

namespace tw::interp {

Memory::Memory(func::FuncOp kernel, const Launch& launch) : arguments_(kernel.getNumArguments()) {
  std::vector<Extent> ranges;
  for (const sim::Allocation& allocation : launch.allocations)
    ranges.push_back({reinterpret_cast<Word>(allocation.base), allocation.bytes});
  std::ranges::sort(ranges, {}, &Extent::begin);
  // Borrowed ranges that overlap count as one allocation.
  for (const Extent& range : ranges) {
    if (extents_.empty() || !extents_.back().holds(range.begin, 1)) extents_.push_back(range);
    Extent& last = extents_.back();
    last.bytes = std::max(last.bytes, range.begin + range.bytes - last.begin);
  }

  SmallVector<std::pair<Argument*, int64_t>> grouped;
  for (auto [number, type] : llvm::enumerate(kernel.getArgumentTypes())) {
    if (!isa<tile::PointerType>(type)) continue;
    arguments_[number].extent = find(launch.arguments[number]);
    auto group = kernel.getArgAttrOfType<IntegerAttr>(number, tile::kAlias);
    grouped.emplace_back(&arguments_[number], group ? group.getInt() : INT64_MAX - static_cast<int64_t>(number));
  }
  for (auto [argument, group] : grouped)
    for (auto [other, otherGroup] : grouped)
      if (group != otherGroup && argument->extent.begin == other->extent.begin) argument->aliasGroup = group;
}

Extent Memory::find(Word address) const {
  const auto after = std::ranges::upper_bound(extents_, address, {}, &Extent::begin);
  if (after == extents_.begin()) return {};
  const Extent& extent = *std::prev(after);
  return address - extent.begin <= extent.bytes ? extent : Extent{};
}

const AccessLog::Access* AccessLog::record(const Access& access, Word address, unsigned bytes) {
  if (accesses_.empty() || accesses_.back().op != access.op || accesses_.back().owner != access.owner)
    accesses_.push_back(access);
  // An aligned element never crosses a page.
  for (Byte& byte : std::span(pages_[address / kPageBytes]).subspan(address % kPageBytes, bytes)) {
    for (const auto& ofKind : byte)
      for (const uint32_t number : ofKind) {
        if (number == 0) break;
        const Access& earlier = accesses_[number - 1];
        if (earlier.owner != access.owner && (earlier.kind != access.kind || access.kind == AccessKind::Store))
          return &earlier;
      }
    auto& [first, second] = byte[static_cast<size_t>(access.kind)];
    if (first == 0)
      first = accesses_.size();
    else if (second == 0 && accesses_[first - 1].owner != access.owner)
      second = accesses_.size();
  }
  return nullptr;
}

void AccessLog::clear() {
  if (accesses_.empty()) return;
  accesses_.clear();
  pages_.clear();
}

}  // namespace tw::interp
