// Loops, branches and calls. An early return makes Triton write a function as blocks and jumps, which become nested
// branches here. Calls are inlined.
#include <llvm/ADT/SetVector.h>
#include <llvm/Support/SaveAndRestore.h>

#include "frontend/triton/importer.h"

namespace tw::ttir {
namespace {

SmallVector<Value> flattened(ArrayRef<Parts> values) {
  SmallVector<Value> flat;
  for (const Parts& parts : values) flat.append(parts);
  return flat;
}

/// `flat`, cut as `like` is.
SmallVector<Parts> grouped(mlir::ValueRange flat, ArrayRef<Parts> like) {
  SmallVector<Parts> values;
  for (const Parts& parts : like) {
    values.emplace_back(flat.take_front(parts.size()));
    flat = flat.drop_front(parts.size());
  }
  return values;
}

SmallVector<mlir::Type> typesOf(ArrayRef<Parts> values) {
  return llvm::map_to_vector(flattened(values), [](Value value) { return value.getType(); });
}

bool endsRegion(const Op& op) {
  return op.name.ends_with(".return") || op.name == "scf.yield" || op.name == "scf.condition";
}

}  // namespace

class ControlFlow {
 public:
  /// What a path hands on. It is empty if the path has ended the program.
  using Outcome = std::optional<SmallVector<Parts>>;

  explicit ControlFlow(Importer& in) : in(in) {}

  SmallVector<Parts> run(const Region& region, ArrayRef<Definition> names, ArrayRef<Parts> arguments) {
    const Op& owner = in.op();
    const Importer::Scope scope(in);
    isKernel = in.depth == 1;
    for (const Block& block : region) blocks[block.label] = &block;
    order(region.front(), 0);
    std::ranges::reverse(sorted);
    in.define(names, arguments);
    const Outcome outcome = follow(&region.front(), nullptr);
    in.enter(owner);
    return outcome.value_or(SmallVector<Parts>());
  }

  void importFor() {
    const Op& op = in.op();
    if (llvm::any_of(op.words, [](const Op::Word& word) { return word.text == "unsigned"; }))
      in.fail("Tilewright does not support a loop that compares without sign");
    const Value first = in.toIndex(in.operand(0)), end = in.toIndex(in.operand(1)), step = in.toIndex(in.operand(2));
    const SmallVector<Parts> inits = partsOf(ArrayRef(op.operands).drop_front(3));
    auto loop = scf::ForOp::create(in.builder, first, end, step, flattened(inits), [](auto&&...) {});
    if (const std::optional<int64_t> stages = op.attributes.integer("tt.num_stages"))
      loop->setAttr(tile::kStages, in.builder.getI32IntegerAttr(static_cast<int>(std::clamp<int64_t>(*stages, 1, 16))));
    in.builder.setInsertionPointToStart(loop.getBody());
    SmallVector<Parts> arguments{{in.fromIndex(loop.getInductionVar(), in.operand(0).getType())}};
    arguments.append(grouped(loop.getRegionIterArgs(), inits));
    scf::YieldOp::create(in.builder, flattened(in.importRegion(in.region(0), op.arguments, arguments)));
    in.builder.setInsertionPointAfter(loop);
    in.giveParts(grouped(loop.getResults(), inits));
  }

  void importWhile() {
    const SmallVector<Parts> inits = partsOf(in.op().operands);
    auto holder = scf::WhileOp::create(in.builder, mlir::TypeRange(), flattened(inits));
    const SmallVector<Parts> tested =
        in.importRegion(in.region(0), in.op().arguments, grouped(enterBlock(holder.getBefore(), inits), inits));
    if (tested.empty()) in.fail("a while loop needs a condition");
    const ArrayRef<Parts> passed = ArrayRef(tested).drop_front();
    scf::ConditionOp::create(in.builder, tested[0][0], flattened(passed));
    in.builder.setInsertionPoint(holder);
    auto loop = scf::WhileOp::create(in.builder, typesOf(passed), flattened(inits));
    loop.getBefore().takeBody(holder.getBefore());
    holder.erase();
    const Region& body = in.region(1);
    scf::YieldOp::create(in.builder, flattened(in.importRegion(body, body.front().arguments,
                                                               grouped(enterBlock(loop.getAfter(), passed), passed))));
    in.builder.setInsertionPointAfter(loop);
    in.giveParts(grouped(loop.getResults(), passed));
  }

  void importIf() {
    const Outcome results = branch(in.operand(0), [&](size_t side) -> Outcome {
      return side < in.op().regions.size() ? in.importRegion(in.region(side), {}, {}) : SmallVector<Parts>();
    });
    in.giveParts(results.value_or(SmallVector<Parts>()));
  }

  void importCall() {
    const Op* callee = in.functions.lookup(in.op().literal);
    if (!callee || callee->regions.empty()) in.fail("the function '" + in.op().literal + "' is not defined");
    const SmallVector<Parts> arguments = partsOf(in.op().operands);
    Importer::Names callers = std::exchange(in.names, {});
    const SmallVector<Parts> results = in.importRegion(callee->regions.front(), callee->arguments, arguments);
    in.names = std::move(callers);
    in.giveParts(results);
  }

 private:
  SmallVector<Parts> partsOf(ArrayRef<Use> uses) const {
    SmallVector<Parts> values;
    for (const Use& use : uses) values.push_back(in.partsOf(use));
    return values;
  }

  mlir::ValueRange enterBlock(mlir::Region& region, ArrayRef<Parts> like) {
    const SmallVector<mlir::Type> types = typesOf(like);
    return in.builder.createBlock(&region, {}, types, SmallVector<mlir::Location>(types.size(), in.builder.getLoc()))
        ->getArguments();
  }

  /// Imports both sides by `side`, and merges what they hand on.
  Outcome branch(Value condition, const std::function<Outcome(size_t)>& side) {
    const Op& owner = in.op();
    scf::IfOp holder =
        in.isInCombiner ? nullptr : scf::IfOp::create(in.builder, mlir::TypeRange(), condition, false, false);
    std::array<Outcome, 2> outcomes;
    for (const size_t number : {0, 1}) {
      const Importer::Scope scope(in);
      if (holder) in.builder.createBlock(&holder->getRegion(number));
      outcomes[number] = side(number);
      in.enter(owner);
    }
    if (outcomes[0] && outcomes[1] && typesOf(*outcomes[0]) != typesOf(*outcomes[1]))
      in.fail("the two sides of this branch give different types");
    const SmallVector<Parts> like = outcomes[0].value_or(outcomes[1].value_or(SmallVector<Parts>()));
    SmallVector<Value> results;
    if (!holder) {
      for (auto [a, b] : llvm::zip(flattened(like), flattened(outcomes[1].value_or(like))))
        results.push_back(in.select(condition, a, b));
      return grouped(results, like);
    }
    for (auto [outcome, region] : llvm::zip(outcomes, holder->getRegions())) {
      in.builder.setInsertionPointToEnd(&region.front());
      SmallVector<Value> yielded = flattened(outcome.value_or(SmallVector<Parts>()));
      for (const mlir::Type type : outcome ? SmallVector<mlir::Type>() : typesOf(like))
        yielded.push_back(in.zero(type));
      scf::YieldOp::create(in.builder, yielded);
    }
    in.builder.setInsertionPoint(holder);
    auto merged = scf::IfOp::create(in.builder, typesOf(like), condition, false, false);
    for (auto [to, from] : llvm::zip(merged->getRegions(), holder->getRegions())) to.takeBody(from);
    holder.erase();
    in.builder.setInsertionPointAfter(merged);
    return outcomes[0] || outcomes[1] ? Outcome(grouped(merged.getResults(), like)) : std::nullopt;
  }

  SmallVector<const Block*, 2> successorsOf(const Block& block) const {
    SmallVector<const Block*, 2> found;
    for (const Successor& successor :
         block.ops.empty() ? ArrayRef<Successor>() : ArrayRef(block.ops.back().successors)) {
      found.push_back(blocks.lookup(successor.label));
      if (!found.back()) in.fail("the block ^" + successor.label + " is not defined");
    }
    return found;
  }

  void order(const Block& block, int depth) {
    constexpr int kMostDepth = 1000;
    if (depth > kMostDepth) in.fail(fmt::format("a path through this function has more than {} jumps", kMostDepth));
    if (const auto [entry, isNew] = isSorted.try_emplace(&block, false); !isNew) {
      if (!entry->second) in.fail("Tilewright does not support a loop that is made of jumps");
      return;
    }
    for (const Block* next : successorsOf(block)) order(*next, depth + 1);
    isSorted[&block] = true;
    sorted.push_back(&block);
  }

  /// The blocks that `first` leads to, without going past `stop`.
  llvm::SetVector<const Block*> reachedFrom(const Block* first, const Block* stop) const {
    llvm::SetVector<const Block*> reached;
    reached.insert(first);
    for (size_t next = 0; next < reached.size(); ++next)
      if (reached[next] != stop) reached.insert_range(successorsOf(*reached[next]));
    return reached;
  }

  /// Where the two sides of `fork` meet, or null. A path that returns first ends the program, so only a kernel may
  /// have one.
  const Block* joinOf(const Block& fork, const Block* stop) const {
    const auto sides = successorsOf(fork);
    const auto left = reachedFrom(sides[0], stop), right = reachedFrom(sides[1], stop);
    for (const Block* block : sorted) {
      const auto returnsFirst = [&](const Block* other) { return other != block && successorsOf(*other).empty(); };
      if (left.contains(block) && right.contains(block) &&
          (isKernel || llvm::none_of(reachedFrom(&fork, block), returnsFirst)))
        return block;
    }
    return nullptr;
  }

  Outcome jump(const Successor& to, const Block* stop, bool mustExit) {
    const Block* block = blocks.lookup(to.label);
    if (block == stop) return partsOf(to.operands);
    in.define(block->arguments, partsOf(to.operands));
    return follow(block, stop, mustExit);
  }

  /// Imports the blocks from `block` until `stop`, and gives its arguments; or, if that is null, to the region's end.
  /// `mustExit` says that more code follows this path's branch.
  Outcome follow(const Block* block, const Block* stop, bool mustExit = false) {
    while (true) {
      const Op* last = nullptr;
      for (const Op& op : block->ops) {
        if (&op == &block->ops.back() && (endsRegion(op) || op.name == "cf.br" || op.name == "cf.cond_br"))
          last = &op;
        else
          in.importOp(op);
      }
      if (last) in.enter(*last);
      if (!last || endsRegion(*last)) {
        if (!mustExit) return last ? partsOf(last->operands) : SmallVector<Parts>();
        in.make<tile::ExitOp>();
        return std::nullopt;
      }
      const auto sides = successorsOf(*block);
      if (sides.size() != (last->name == "cf.br" ? 1U : 2U)) in.fail("this jump has the wrong number of targets");
      const Block* next = sides.size() == 1 ? sides[0] : joinOf(*block, stop);
      Outcome passed;
      if (sides.size() == 1) {
        passed = partsOf(last->successors[0].operands);
      } else if (next || !isKernel) {
        passed = branch(in.operand(0), [&](size_t side) { return jump(last->successors[side], next, isKernel); });
      } else {
        // One side only returns, and the other goes on outside the branch.
        const auto weight = [&](const Block* side) {
          const auto reached = reachedFrom(side, stop);
          return std::tuple(reached.contains(stop), reached.size(), side->ops.size());
        };
        const size_t going = weight(sides[0]) > weight(sides[1]) ? 0 : 1;
        const Value ends =
            going == 1 ? in.operand(0) : in.make<arith::XOrIOp>(in.operand(0), in.integer(in.builder.getI1Type(), 1));
        branch(ends, [&](size_t side) {
          return side == 0 ? jump(last->successors[1 - going], nullptr, true) : SmallVector<Parts>();
        });
        next = sides[going];
        passed = partsOf(last->successors[going].operands);
      }
      if (!passed || next == stop) return passed;
      in.define(next->arguments, *passed);
      block = next;
    }
  }

  Importer& in;
  bool isKernel = false;
  llvm::StringMap<const Block*> blocks;
  /// Each block before those that it leads to.
  std::vector<const Block*> sorted;
  llvm::DenseMap<const Block*, bool> isSorted;
};

SmallVector<Parts> Importer::importRegion(const Region& region, ArrayRef<Definition> names, ArrayRef<Parts> arguments) {
  return ControlFlow(*this).run(region, names, arguments);
}

SmallVector<Value> Importer::importCombiner(const Region& region, mlir::ValueRange arguments) {
  const llvm::SaveAndRestore flatten(isInCombiner, true);
  const auto parts = llvm::map_to_vector(arguments, [](Value argument) { return Parts{argument}; });
  return flattened(importRegion(region, region.front().arguments, parts));
}

bool importControl(Importer& importer) {
  static constexpr auto kHandlers = std::to_array<Handler>({
      {"scf.for", [](Importer& in) { ControlFlow(in).importFor(); }},
      {"scf.while", [](Importer& in) { ControlFlow(in).importWhile(); }},
      {"scf.if", [](Importer& in) { ControlFlow(in).importIf(); }},
      {"scf.execute_region", [](Importer& in) { in.giveParts(in.importRegion(in.region(0), {}, {})); }},
      {"tt.call", [](Importer& in) { ControlFlow(in).importCall(); }},
  });
  return dispatch(importer, kHandlers);
}

}  // namespace tw::ttir
