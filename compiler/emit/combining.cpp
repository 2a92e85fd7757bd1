// Reductions and scans, for any layout: each goes through the digits of its axis, whoever holds them.

#include "compiler/emit/memory.h"

namespace tw::compiler {
namespace {

using layout::Digit;
using layout::Digits;
using layout::Layout;
using llvm::Value;
using Shuffle = Isa::Shuffle;

/// One element of each source.
using Item = Values;

class Combiner {
 public:
  Combiner(Emitter& emitter, mlir::Operation* op) : emitter(emitter), op(op), body(op->getRegion(0).front()) {}

  Item operator()(const Item& earlier, const Item& later) const {
    for (auto [argument, value] : llvm::zip(body.getArguments(), llvm::concat<Value* const>(earlier, later)))
      emitter.bind(argument, Values{value});
    emitter.emit(body);
    emitter.setLine(op->getLoc());
    return llvm::map_to_vector<4>(body.getTerminator()->getOperands(),
                                  [&](mlir::Value result) { return emitter.valueAt(result, 0); });
  }

  /// Whether swapping the sides cannot change a bit of the result.
  bool isSymmetric() const {
    return body.getOperations().size() == 2 && body.front().hasTrait<mlir::OpTrait::IsCommutative>();
  }

  /// Combines an item of all lanes by one instruction, if the target has one.
  bool reduceWarp(Item& item) const {
    const bool isOneOp = item.size() == 1 && isSymmetric() &&
                         llvm::equal(body.front().getOperands(), body.getArguments()) &&
                         body.back().getOperand(0).getDefiningOp() == &body.front();
    Value* total = isOneOp ? emitter.reduceWarp(&body.front(), item.front()) : nullptr;
    if (total) item = {total};
    return total != nullptr;
  }

  std::vector<Item> sources() const {
    std::vector<Item> items(Emitter::registerCount(op->getOperand(0)));
    for (auto [reg, item] : llvm::enumerate(items))
      for (const mlir::Value source : op->getOperands().take_front(op->getNumResults()))
        item.push_back(emitter.valueAt(source, static_cast<int64_t>(reg)));
    return items;
  }

  void bindResults(llvm::ArrayRef<Item> items) const {
    for (const mlir::OpResult result : op->getResults())
      emitter.bind(result,
                   llvm::map_to_vector<4>(items, [&](const Item& item) { return item[result.getResultNumber()]; }));
  }

  Item select(Value* condition, Item a, const Item& b) const {
    for (auto [chosen, other] : llvm::zip(a, b)) chosen = emitter.indexer.select(condition, chosen, other);
    return a;
  }

  Item shuffle(Item item, Shuffle mode, Value* lane) const {
    for (Value*& value : item) value = emitter.shuffle(value, mode, lane);
    return item;
  }

 private:
  Emitter& emitter;
  mlir::Operation* op;
  mlir::Block& body;
};

Item combineInPairs(const Combiner& combine, llvm::ArrayRef<Item> items) {
  if (items.size() == 1) return items.front();
  const Item low = combineInPairs(combine, items.take_front(items.size() / 2));
  return combine(low, combineInPairs(combine, items.drop_front(items.size() / 2)));
}

void emitReduce(Emitter& emitter, tgpu::WarpReduceOp op) {
  const Combiner combine(emitter, op);
  const Layout& layout = tgpu::layoutOf(op.getSources().front());
  const Digits kept = layout.collapsed(op.getAxes()).registers();
  const size_t rank = tile::shapeOf(op.getSources().front().getType()).size();
  std::vector<std::vector<Item>> groups(layout::countOf(kept));
  for (auto [reg, item] : llvm::enumerate(combine.sources()))
    groups[layout::numberOf(kept, layout::pointOf(layout.registers(), static_cast<int64_t>(reg), rank))].push_back(
        item);
  std::vector<Item> totals;
  for (const auto& group : groups) totals.push_back(combineInPairs(combine, group));

  const Digits& lanesAfter = tgpu::layoutOf(op.getResult(0)).lanes();
  if (llvm::any_of(lanesAfter, [&](const Digit& digit) { return digit.isAlongAny(op.getAxes()); }))
    return combine.bindResults(totals);
  const bool takesAllLanes =
      llvm::all_of(layout.lanes(), [&](const Digit& digit) { return digit.isAlongAny(op.getAxes()); });
  if (takesAllLanes && llvm::all_of(totals, [&](Item& total) { return combine.reduceWarp(total); }))
    return combine.bindResults(totals);
  uint32_t bit = 1;
  for (const Digit& digit : layout.lanes())
    for (const uint32_t end = bit * digit.radix; bit < end; bit *= 2) {
      if (!digit.isAlongAny(op.getAxes())) continue;
      // Both lanes put the lower one's value first, so that they stay exact replicas.
      Value* isUpper = combine.isSymmetric()
                           ? emitter.builder.getFalse()
                           : emitter.builder.CreateIsNotNull(emitter.builder.CreateAnd(emitter.thread, bit));
      for (Item& total : totals) {
        const Item other = combine.shuffle(total, Shuffle::Butterfly, emitter.builder.getInt32(bit));
        const Item lower = combine.select(isUpper, other, total);
        total = combine(lower, combine.select(isUpper, total, other));
      }
    }
  combine.bindResults(totals);
}

/// Going up the digits of the axis, each level scans the totals of the one below. Coming down, each adds what came
/// before its group.
class Scanner {
 public:
  Scanner(Emitter& emitter, tgpu::ScanOp op)
      : emitter(emitter),
        indexer(emitter.indexer),
        op(op),
        combine(emitter, op),
        layout(tgpu::layoutOf(op.getSources().front())),
        threads(llvm::to_vector_of<Digit>(llvm::concat<const Digit>(layout.lanes(), layout.warps()))) {}

  void emit() {
    std::vector<Item> items = combine.sources();
    for (auto [item, prefix] : llvm::zip(items, prefixes(items, layout.registers(), 1)))
      item = join(prefix, {item, emitter.builder.getTrue()}).item;
    combine.bindResults(items);
  }

 private:
  /// What comes before an element. A combiner has no identity, so "nothing" takes a flag.
  struct Prefix {
    Item item;
    Value* exists;
  };

  Prefix join(const Prefix& earlier, const Prefix& later) {
    if (earlier.exists == emitter.builder.getFalse()) return later;
    if (later.exists == emitter.builder.getFalse()) return earlier;
    const Item both = combine.select(later.exists, combine(earlier.item, later.item), earlier.item);
    return {combine.select(earlier.exists, both, later.item), indexer.either(earlier.exists, later.exists)};
  }

  /// A digit's value as a place in the scan, and the reverse.
  int64_t placeOf(int64_t digit, int64_t radix) { return op.getReverse() ? radix - 1 - digit : digit; }

  Value* isAtLeast(size_t position, int64_t place) {
    const Index digit = emitter.threadDigit(threads, position);
    return op.getReverse() ? indexer.less(digit, Indexer::constant(threads[position].radix - place))
                           : indexer.less(Indexer::constant(place - 1), digit);
  }

  /// `items` are numbered by `registers`, and each is the total of `stride` elements.
  std::vector<Prefix> prefixes(const std::vector<Item>& items, Digits registers, int64_t stride) {
    const auto isNext = [&](const Digit& digit) { return digit.isAlong(op.getAxis()) && digit.stride == stride; };
    if (auto* digit = llvm::find_if(registers, isNext); digit != registers.end())
      return acrossRegisters(items, registers, digit - registers.begin());
    const size_t position = llvm::find_if(threads, isNext) - threads.begin();
    if (position == threads.size()) return std::vector<Prefix>(items.size(), {{}, emitter.builder.getFalse()});
    std::vector<Item> totals;
    std::vector<Prefix> within =
        position < layout.lanes().size() ? acrossLanes(items, position, totals) : acrossWarps(items, position, totals);
    for (auto [prefix, outer] : llvm::zip(within, prefixes(totals, registers, stride * threads[position].radix)))
      prefix = join(outer, prefix);
    return within;
  }

  std::vector<Prefix> acrossRegisters(const std::vector<Item>& items, Digits registers, size_t position) {
    const Digit digit = registers[position];
    const int64_t below = layout::countOf(llvm::ArrayRef(registers).take_front(position));
    const auto itemOf = [&](int64_t group, int64_t place) {
      return (group / below * digit.radix + placeOf(place, digit.radix)) * below + group % below;
    };
    std::vector<Prefix> result(items.size());
    std::vector<Item> totals;
    for (const int64_t group : llvm::seq(std::ssize(items) / digit.radix)) {
      Prefix running{{}, emitter.builder.getFalse()};
      for (const int64_t place : llvm::seq(digit.radix)) {
        result[itemOf(group, place)] = running;
        running = join(running, {items[itemOf(group, place)], emitter.builder.getTrue()});
      }
      totals.push_back(running.item);
    }
    registers.erase(registers.begin() + position);
    for (auto [group, outer] : llvm::enumerate(prefixes(totals, registers, digit.stride * digit.radix)))
      for (const int64_t place : llvm::seq(digit.radix)) {
        Prefix& prefix = result[itemOf(static_cast<int64_t>(group), place)];
        prefix = join(outer, prefix);
      }
    return result;
  }

  std::vector<Prefix> acrossLanes(const std::vector<Item>& items, size_t position, std::vector<Item>& totals) {
    llvm::IRBuilder<>& builder = emitter.builder;
    const int64_t radix = threads[position].radix,
                  below = layout::countOf(llvm::ArrayRef(threads).take_front(position));
    const auto fromBefore = [&](const Item& item, int64_t places) {
      return combine.shuffle(item, op.getReverse() ? Shuffle::FromAbove : Shuffle::FromBelow,
                             builder.getInt32(places * below));
    };
    const bool isTop = threads[position].stride * radix == layout.cover(op.getAxis());
    Value* last = builder.CreateOr(builder.CreateAnd(emitter.thread, (layout::kLanes - 1) & ~((radix - 1) * below)),
                                   placeOf(radix - 1, radix) * below);
    std::vector<Prefix> result;
    for (Item item : items) {
      for (int64_t places = 1; places < radix; places *= 2)
        item = combine.select(isAtLeast(position, places), combine(fromBefore(item, places), item), item);
      result.push_back({fromBefore(item, 1), isAtLeast(position, 1)});
      totals.push_back(isTop ? item : combine.shuffle(item, Shuffle::Index, last));
    }
    return result;
  }

  std::vector<Prefix> acrossWarps(const std::vector<Item>& items, size_t position, std::vector<Item>& totals) {
    const Digit exchanged = threads[position];
    // Lanes that earlier levels have combined hold the same totals. One of them writes, and they share a place.
    Index group;
    Value* writes = emitter.builder.getTrue();
    int64_t size = exchanged.radix;
    for (auto [other, digit] : llvm::enumerate(threads)) {
      if (other < layout.lanes().size() && digit.isAlong(op.getAxis()) && digit.stride < exchanged.stride)
        writes = indexer.both(writes, indexer.less(emitter.threadDigit(threads, other), Indexer::constant(1)));
      else if (other != position)
        group = indexer.add(
            group, indexer.scale(emitter.threadDigit(threads, other), std::exchange(size, size * digit.radix)));
    }
    const auto offsetOf = [&](mlir::Value buffer, int64_t item, Index digit) {
      const Index element = indexer.add(indexer.add(group, digit), Indexer::constant(usedScratch + item * size));
      return indexer.scale(element, cast<tgpu::BufferType>(buffer.getType()).getElementBytes());
    };
    for (auto [source, buffer] : llvm::enumerate(op.getScratch()))
      for (const int64_t item : llvm::seq(std::ssize(items)))
        storeShared(emitter, buffer,
                    SharedElement{offsetOf(buffer, item, emitter.threadDigit(threads, position)), writes},
                    {items[item][source]});
    emitter.barrier();

    std::vector<Prefix> result;
    for (const int64_t item : llvm::seq(std::ssize(items))) {
      std::vector<Item> peers(exchanged.radix);
      for (const mlir::Value buffer : op.getScratch()) {
        const auto elements = llvm::map_to_vector(llvm::seq(exchanged.radix), [&](int64_t place) {
          return SharedElement{offsetOf(buffer, item, Indexer::constant(placeOf(place, exchanged.radix))),
                               emitter.builder.getTrue()};
        });
        for (auto [peer, value] : llvm::zip(peers, loadShared(emitter, buffer, elements))) peer.push_back(value);
      }
      Item running = peers.front(), before = running;
      for (const int64_t place : llvm::seq<int64_t>(1, exchanged.radix)) {
        before = combine.select(isAtLeast(position, place), running, before);
        running = combine(running, peers[place]);
      }
      result.push_back({before, isAtLeast(position, 1)});
      totals.push_back(running);
    }
    usedScratch += std::ssize(items) * size;
    return result;
  }

  Emitter& emitter;
  Indexer& indexer;
  tgpu::ScanOp op;
  Combiner combine;
  const Layout& layout;
  Digits threads;
  int64_t usedScratch = 0;
};

}  // namespace

bool emitCombining(Emitter& emitter, mlir::Operation* op) {
  if (auto reduce = dyn_cast<tgpu::WarpReduceOp>(op)) return emitReduce(emitter, reduce), true;
  if (auto scan = dyn_cast<tgpu::ScanOp>(op)) return Scanner(emitter, scan).emit(), true;
  return false;
}

}  // namespace tw::compiler
