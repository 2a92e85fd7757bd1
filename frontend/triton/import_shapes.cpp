// Ops that make, rearrange and reduce tiles.
#include "frontend/triton/importer.h"

namespace tw::ttir {
namespace {

template <class GridOp>
void importGridNumber(Importer& in) {
  const auto axis = in.choose<uint32_t>(in.word(0), {{"x", 0}, {"y", 1}, {"z", 2}});
  in.give(in.fromIndex(in.make<GridOp>(in.builder.getI64Type(), axis), in.builder.getI32Type()));
}

void importRange(Importer& in) {
  const mlir::Type type = tile::withElement(in.resultType(), in.builder.getI64Type());
  Value range = in.make<tile::ArangeOp>(type, 0);
  if (const int64_t start = in.integer("start")) range = in.make<arith::AddIOp>(range, in.integer(type, start));
  in.give(in.fromIndex(range, in.builder.getI32Type()));
}

void importReshape(Importer& in) { in.give(in.reshape(in.operand(0), tile::shapeOf(in.resultType()))); }

void importJoin(Importer& in) {
  SmallVector<int64_t> shape(tile::shapeOf(in.operand(0).getType()));
  shape.push_back(1);
  const Value left = in.reshape(in.operand(0), shape), right = in.reshape(in.operand(1), shape);
  in.give({in.make<tile::ConcatOp>(in.resultType(), left, right, shape.size() - 1)});
}

void importSplit(Importer& in) {
  const ArrayRef<int64_t> outer = tile::shapeOf(in.resultType());
  SmallVector<int64_t> shape(outer);
  shape.push_back(1);
  const mlir::Type type = in.tileOf(shape, getElementTypeOrSelf(in.operand(0)));
  const auto half = [&](int64_t start) {
    return in.reshape(in.make<tile::SliceOp>(type, in.operand(0), outer.size(), start, 1), outer);
  };
  in.give({half(0), half(1)});
}

void importHistogram(Importer& in) {
  Value keys = in.operand(0);
  if (const Value mask = in.optionalOperand(1)) keys = in.select(mask, keys, in.integer(keys.getType(), -1));
  if (tile::bitsOf(keys.getType()) < 32)
    keys = in.make<arith::ExtSIOp>(tile::withElement(keys.getType(), in.builder.getI32Type()), keys);
  in.give({in.make<tile::HistogramOp>(in.resultType(), keys)});
}

void fillCombiner(Importer& in, mlir::Operation* op) {
  const mlir::OpBuilder::InsertionGuard guard(in.builder);
  mlir::Block* body = in.builder.createBlock(&op->getRegion(0));
  for (int side = 0; side < 2; ++side)
    for (const Value source : op->getOperands()) body->addArgument(getElementTypeOrSelf(source), op->getLoc());
  tile::YieldOp::create(in.builder, in.importCombiner(in.region(0), body->getArguments()));
}

void importReduce(Importer& in) {
  SmallVector<Value> sources = in.operands();
  const ArrayRef<int64_t> whole = tile::shapeOf(in.operand(0).getType());
  SmallVector<int64_t> axes{in.integer("axis")}, shape(whole), kept(whole);
  if (axes[0] < 0 || axes[0] >= std::ssize(shape)) in.fail("the reduction has no such axis");
  kept[axes[0]] = 1;
  shape.erase(shape.begin() + axes[0]);
  // Triton flattens a tile to reduce all of it, which would only move its elements.
  if (auto flat = sources[0].getDefiningOp<tile::ReshapeOp>(); flat && sources.size() == 1 && shape.empty()) {
    sources[0] = flat.getSource();
    axes = llvm::to_vector(llvm::seq(flat.getSource().getType().getRank()));
    kept.assign(axes.size(), 1);
  }
  const auto types =
      llvm::map_to_vector(sources, [&](Value each) { return in.tileOf(kept, getElementTypeOrSelf(each)); });
  auto reduce = tile::ReduceOp::create(in.builder, types, sources, axes);
  fillCombiner(in, reduce);
  SmallVector<Value> results;
  for (const Value result : reduce.getResults()) results.push_back(in.reshape(result, shape));
  in.give(results);
}

void importScan(Importer& in) {
  const SmallVector<Value> sources = in.operands();
  auto scan = tile::ScanOp::create(in.builder, mlir::ValueRange(sources).getTypes(), sources, in.integer("axis"),
                                   in.op().attributes.text("reverse") == "true");
  fillCombiner(in, scan);
  in.give(scan.getResults());
}

/// The function is imported for scalars, and each of its ops then takes tiles. Every element fills a whole pack.
void importMap(Importer& in) {
  const mlir::Type like = in.operand(0).getType();
  const int64_t pack = in.integer("pack");
  if (pack < 1 || pack > 64) in.fail("a pack has 1 to 64 elements");
  auto holder = scf::IfOp::create(in.builder, in.integer(in.builder.getI1Type(), 1), /*withElseRegion=*/false);
  mlir::Block* body = holder.thenBlock();
  mlir::IRMapping tiles;
  for (const Value source : in.operands())
    for (int64_t i = 0; i < pack; ++i)
      tiles.map(body->addArgument(getElementTypeOrSelf(source), holder.getLoc()), source);
  in.builder.setInsertionPointToStart(body);
  const SmallVector<Value> scalars = in.importCombiner(in.region(0), body->getArguments());
  in.builder.setInsertionPointAfter(holder);
  const auto tileFor = [&](Value scalar) { return in.splat(tiles.lookupOrDefault(scalar), like); };
  for (mlir::Operation& op : body->without_terminator()) {
    if (isa<arith::ConstantOp>(op)) {
      in.builder.clone(op, tiles);
      continue;
    }
    if (!op.hasTrait<mlir::OpTrait::Elementwise>() || !isMemoryEffectFree(&op))
      in.fail("Tilewright supports only arithmetic and branches in tl.map_elementwise");
    mlir::IRMapping operands;
    for (const Value operand : op.getOperands()) operands.map(operand, tileFor(operand));
    mlir::Operation* copy = in.builder.clone(op, operands);
    for (Value result : copy->getResults()) result.setType(tile::withElement(like, result.getType()));
    tiles.map(op.getResults(), copy->getResults());
  }
  SmallVector<Value> results;
  for (size_t i = 0; i < scalars.size(); i += pack) results.push_back(tileFor(scalars[i]));
  holder.erase();
  in.give(results);
}

constexpr auto kHandlers = std::to_array<Handler>({
    {"tt.get_program_id", importGridNumber<tile::ProgramIdOp>},
    {"tt.get_num_programs", importGridNumber<tile::NumProgramsOp>},
    {"tt.make_range", importRange},
    {"tt.splat", importReshape},
    {"tt.reshape", importReshape},
    {"tt.expand_dims", importReshape},
    {"tt.unsplat", [](Importer& in) { in.give(in.reshape(in.operand(0), {})); }},
    {"tt.broadcast", [](Importer& in) { in.give(in.broadcast(in.operand(0), tile::shapeOf(in.resultType()))); }},
    {"tt.trans",
     [](Importer& in) {
       in.give({in.make<tile::PermuteOp>(in.resultType(), in.operand(0), in.op().attributes.integers("order"))});
     }},
    {"tt.cat",
     [](Importer& in) { in.give({in.make<tile::ConcatOp>(in.resultType(), in.operand(0), in.operand(1), 0)}); }},
    {"tt.join", importJoin},
    {"tt.split", importSplit},
    {"tt.gather",
     [](Importer& in) {
       in.give(
           {in.make<tile::GatherOp>(in.resultType(), in.operand(0), in.toIndex(in.operand(1)), in.integer("axis"))});
     }},
    {"tt.histogram", importHistogram},
    {"tt.reduce", importReduce},
    {"tt.scan", importScan},
    {"tt.map_elementwise", importMap},
});

}  // namespace

bool importShape(Importer& importer) { return dispatch(importer, kHandlers); }

}  // namespace tw::ttir
