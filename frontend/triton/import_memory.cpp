// Pointers, loads, stores, atomics and tensor descriptors.
#include "frontend/triton/importer.h"

namespace tw::ttir {
namespace {

using Predicate = arith::CmpIPredicate;

constexpr int64_t kDescriptorAlignment = 16;

int64_t bytesOf(mlir::Type type) { return std::max<int64_t>(tile::bitsOf(type) / 8, 1); }

/// Triton 3.6 has an attribute for each hint, and later releases one for both.
StringRef hint(const Importer& in, StringRef own, StringRef field) {
  const Attributes& attributes = in.op().attributes;
  return attributes.find(own).value_or(
      attributes.text("cachePolicy").split(field).second.ltrim(" =").take_until([](char c) {
        return c == ',' || c == '>';
      }));
}

// A hint that we lack is dropped, which changes no result.
tile::Cache cacheOf(const Importer& in) {
  const StringRef name = hint(in, "cacheModifier", "cache_modifier");
  if (in.op().attributes.text("isVolatile") == "true" || name == "cv") return tile::Cache::Volatile;
  if (name == "ca") return tile::Cache::All;
  return name == "cg" ? tile::Cache::Global : name == "cs" ? tile::Cache::Streaming : tile::Cache::Default;
}

tile::Eviction evictionOf(const Importer& in) {
  const StringRef name = hint(in, "evictionPolicy", "eviction_policy");
  return name == "evict_first"  ? tile::Eviction::First
         : name == "evict_last" ? tile::Eviction::Last
                                : tile::Eviction::Normal;
}

Value advance(Importer& in, Value pointers, Value offsets, mlir::Type element) {
  return in.make<tile::AddPtrOp>(pointers.getType(), pointers, in.toIndex(offsets), bytesOf(element));
}

void importLoad(Importer& in) {
  const mlir::Type type = in.tileOf(in.type().shape, in.elementOf(in.type()));
  in.give({in.make<tile::LoadOp>(type, in.operand(0), in.optionalOperand(1), in.optionalOperand(2), cacheOf(in),
                                 evictionOf(in))});
}

void importStore(Importer& in) {
  in.make<tile::StoreOp>(in.operand(0), in.operand(1), in.optionalOperand(2), cacheOf(in), evictionOf(in));
}

tile::AtomicKind atomicKindOf(const Importer& in, StringRef name) {
  using enum tile::AtomicKind;
  return in.choose<tile::AtomicKind>(name, {{"and", And},
                                            {"or", Or},
                                            {"xor", Xor},
                                            {"add", Add},
                                            {"fadd", Add},
                                            {"max", Max},
                                            {"min", Min},
                                            {"umax", UMax},
                                            {"umin", UMin},
                                            {"exch", Exchange}});
}

/// An atomic's last two keywords.
std::pair<tile::Order, tile::Scope> orderOf(const Importer& in) {
  using enum tile::Order;
  using enum tile::Scope;
  const size_t count = in.op().words.size();
  return {
      in.choose<tile::Order>(in.word(count - 2),
                             {{"relaxed", Relaxed}, {"acquire", Acquire}, {"release", Release}, {"acq_rel", Acq_Rel}}),
      in.choose<tile::Scope>(in.word(count - 1), {{"cta", Program}, {"gpu", Gpu}, {"sys", System}})};
}

Value atomic(Importer& in, tile::AtomicKind kind, Value value, Value mask) {
  const auto [order, scope] = orderOf(in);
  return in.make<tile::AtomicOp>(value.getType(), kind, in.operand(0), value, mask, order, scope);
}

void importCompareAndSwap(Importer& in) {
  const auto [order, scope] = orderOf(in);
  const Value value = in.toBits(in.operand(2));
  const Value old = in.make<tile::AtomicCasOp>(value.getType(), in.operand(0), in.toBits(in.operand(1)), value, Value(),
                                               order, scope);
  in.give(in.bitcast(old, getElementTypeOrSelf(in.operand(2))));
}

/// An update that changes nothing.
Value atomicLoad(Importer& in, mlir::Type type, Value mask) {
  return in.bitcast(atomic(in, tile::AtomicKind::Or, in.toBits(in.zero(type)), mask), getElementTypeOrSelf(type));
}

void importPoll(Importer& in) {
  if (in.op().operands.size() != 2) in.fail("Tilewright does not support a timeout in tl.atomic_poll");
  auto loop = scf::WhileOp::create(in.builder, mlir::TypeRange(), mlir::ValueRange());
  in.builder.createBlock(&loop.getBefore());
  Value waits = in.compare(Predicate::ne, atomicLoad(in, in.operand(1).getType(), Value()), in.operand(1));
  if (const int64_t rank = std::ssize(tile::shapeOf(waits.getType()))) {
    const mlir::Type flag = in.builder.getI1Type();
    auto any = tile::ReduceOp::create(in.builder, in.tileOf(SmallVector<int64_t>(rank, 1), flag), waits,
                                      llvm::to_vector(llvm::seq(rank)));
    mlir::Block* body = in.builder.createBlock(&any->getRegion(0), {}, {flag, flag}, {any.getLoc(), any.getLoc()});
    tile::YieldOp::create(in.builder, Value(in.make<arith::OrIOp>(body->getArgument(0), body->getArgument(1))));
    in.builder.setInsertionPointAfter(any);
    waits = in.reshape(any->getResult(0), {});
  }
  scf::ConditionOp::create(in.builder, waits, mlir::ValueRange());
  in.builder.createBlock(&loop.getAfter());
  scf::YieldOp::create(in.builder);
  in.builder.setInsertionPointAfter(loop);
  in.give(in.integer(in.resultType(), 1));
}

/// The promise that TMA needs of a stride, and of an offset along a row.
Value aligned(Importer& in, Value count, mlir::Type element, std::optional<int64_t> least) {
  count = in.toIndex(count);
  if (matchPattern(count, mlir::m_Constant())) return count;
  const auto bound =
      least ? in.builder.getIntegerAttr(in.builder.getIntegerType(64, /*isSigned=*/true), *least) : nullptr;
  return in.make<tile::AssumeOp>(count.getType(), count, kDescriptorAlignment / bytesOf(element), bound, nullptr);
}

void importMakeDescriptor(Importer& in) {
  constexpr int64_t kPadWithNan = 2;
  const SmallVector<Value> fields = in.operands(1);
  const size_t rank = fields.size() / 2;
  const detail::DescriptorMode mode{.pads_with_nan = in.op().attributes.integer("padding") == kPadWithNan};
  in.giveParts({makeDescriptor(in, in.operand(0), ArrayRef(fields).take_front(rank), ArrayRef(fields).take_back(rank),
                               in.elementOf(in.type()), mode)
                    .parts()});
}

/// One block of a descriptor, without the leading dimensions of extent 1, which only move its base.
struct Box : Descriptor {
  SmallVector<Value> offsets;
  SmallVector<int64_t> shape;
};

Box boxOf(Importer& in) {
  Box box{in.descriptor(), {}, llvm::to_vector(in.type().shape)};
  const mlir::Type element = box.fill.getType();
  for (size_t dim = 1; dim < box.shape.size(); ++dim) box.offsets.push_back(in.toIndex(in.operand(dim)));
  box.offsets.push_back(aligned(in, in.operand(box.shape.size()), element, std::nullopt));
  while (box.shape.size() > 2 && box.shape[0] == 1) {
    const Value place = in.make<tile::ViewPlaceOp>(in.builder.getI64Type(), box.offsets[0], box.sizes[0]);
    box.base = advance(in, box.base, in.make<arith::MulIOp>(place, box.strides[0]), element);
    const Value isInside = in.make<arith::AndIOp>(in.compare(Predicate::sge, box.offsets[0], in.index(0)),
                                                  in.compare(Predicate::slt, box.offsets[0], box.sizes[0]));
    box.sizes[1] = in.select(isInside, box.sizes[1], in.index(0));
    for (SmallVector<Value>* list : {&box.sizes, &box.strides, &box.offsets}) list->erase(list->begin());
    box.shape.erase(box.shape.begin());
  }
  return box;
}

/// The addresses of a block whose coordinates are these tiles, and which of them lie inside the array.
std::pair<Value, Value> elementsAt(Importer& in, const Descriptor& array, ArrayRef<Value> coordinates) {
  const mlir::Type like = coordinates[0].getType();
  Value pointers = in.splat(array.base, like), mask = in.integer(tile::withElement(like, in.builder.getI1Type()), 1);
  for (auto [at, size, stride] : llvm::zip(coordinates, array.sizes, array.strides)) {
    pointers = advance(in, pointers, in.make<arith::MulIOp>(at, in.splat(stride, like)), array.fill.getType());
    mask = in.make<arith::AndIOp>(mask, in.compare(Predicate::sge, at, in.zero(like)));
    mask = in.make<arith::AndIOp>(mask, in.compare(Predicate::slt, at, in.splat(size, like)));
  }
  return {pointers, mask};
}

Value coordinatesFrom(Importer& in, Value offset, ArrayRef<int64_t> shape, size_t axis) {
  const mlir::Type type = in.tileOf(shape, in.builder.getI64Type());
  return in.make<arith::AddIOp>(in.splat(in.toIndex(offset), type), in.make<tile::ArangeOp>(type, axis));
}

/// For a gather or a scatter, whose operands are the rows and the first column.
std::pair<Value, Value> rowsAt(Importer& in, ArrayRef<int64_t> shape) {
  if (shape.size() != 2 || in.type().shape.size() != 2) in.fail("'" + in.op().name + "' needs a matrix");
  const Value rows = in.broadcast(in.reshape(in.toIndex(in.operand(1)), {shape[0], 1}), shape);
  return elementsAt(in, in.descriptor(), {rows, coordinatesFrom(in, in.operand(2), shape, 1)});
}

/// To nearest even, as TMA does for a descriptor of tf32.
Value roundedIfAsked(Importer& in, Value loaded, const Descriptor& array) {
  if (tile::isZero(array.roundsToTf32)) return loaded;
  constexpr int64_t kDropped = 13;
  const Value bits = in.toBits(loaded);
  const auto number = [&](int64_t value) { return in.integer(bits.getType(), value); };
  const Value last = in.make<arith::AndIOp>(in.make<arith::ShRUIOp>(bits, number(kDropped)), number(1));
  const Value sum = in.make<arith::AddIOp>(bits, in.make<arith::AddIOp>(last, number((1 << (kDropped - 1)) - 1)));
  const Value rounded = in.bitcast(in.make<arith::AndIOp>(sum, number(-(1 << kDropped))), array.fill.getType());
  const Value isNumber = in.make<arith::CmpFOp>(arith::CmpFPredicate::ORD, loaded, loaded);
  return in.select(array.roundsToTf32, in.select(isNumber, rounded, loaded), loaded);
}

void importDescriptorLoad(Importer& in) {
  const Box box = boxOf(in);
  const Value block = in.make<tile::LoadViewOp>(in.tileOf(box.shape, box.fill.getType()), box.base, box.sizes,
                                                box.strides, box.offsets, box.fill, cacheOf(in), evictionOf(in));
  in.give(in.reshape(roundedIfAsked(in, block, box), tile::shapeOf(in.resultType())));
}

void importDescriptorStore(Importer& in) {
  const Box box = boxOf(in);
  const Value block = in.reshape(in.operands(1).back(), box.shape);
  const bool reduces = in.op().name == "tt.descriptor_reduce";
  if (!reduces || in.word(0) == "add") {
    in.make<tile::StoreViewOp>(block, box.base, box.sizes, box.strides, box.offsets, tile::Cache::Default,
                               tile::Eviction::Normal, /*adds=*/reduces);
    return;
  }
  SmallVector<Value> coordinates;
  for (auto [axis, offset] : llvm::enumerate(box.offsets))
    coordinates.push_back(coordinatesFrom(in, offset, box.shape, axis));
  const auto [pointers, mask] = elementsAt(in, box, coordinates);
  const bool isUnsigned = in.type().element.starts_with('u') && (in.word(0) == "min" || in.word(0) == "max");
  in.make<tile::AtomicOp>(block.getType(), atomicKindOf(in, (isUnsigned ? "u" : "") + in.word(0).str()), pointers,
                          block, mask, tile::Order::Relaxed, tile::Scope::Gpu);
}

void importDescriptorGather(Importer& in) {
  const mlir::Type type = in.resultType();
  const auto [pointers, mask] = rowsAt(in, tile::shapeOf(type));
  const Value rows = in.make<tile::LoadOp>(type, pointers, mask, in.splat(in.descriptor().fill, type),
                                           tile::Cache::Default, tile::Eviction::Normal);
  in.give(roundedIfAsked(in, rows, in.descriptor()));
}

void importDescriptorScatter(Importer& in) {
  const auto [pointers, mask] = rowsAt(in, tile::shapeOf(in.operand(3).getType()));
  in.make<tile::StoreOp>(pointers, in.operand(3), mask);
}

constexpr auto kHandlers = std::to_array<Handler>({
    {"tt.addptr", [](Importer& in) { in.give(advance(in, in.operand(0), in.operand(1), in.elementOf(in.type()))); }},
    {"tt.int_to_ptr", [](Importer& in) { in.give(in.make("tile.int_to_ptr", in.resultType(), in.operands())); }},
    {"tt.ptr_to_int", [](Importer& in) { in.give(in.make("tile.ptr_to_int", in.resultType(), in.operands())); }},
    {"tt.load", importLoad},
    {"tt.store", importStore},
    {"tt.atomic_rmw",
     [](Importer& in) { in.give(atomic(in, atomicKindOf(in, in.word(0)), in.operand(1), in.optionalOperand(2))); }},
    {"tt.atomic_cas", importCompareAndSwap},
    {"tt.atomic_load", [](Importer& in) { in.give(atomicLoad(in, in.resultType(), in.optionalOperand(1))); }},
    {"tt.atomic_store",
     [](Importer& in) { atomic(in, tile::AtomicKind::Exchange, in.operand(1), in.optionalOperand(2)); }},
    {"tt.atomic_poll", importPoll},
    {"tt.make_tensor_descriptor", importMakeDescriptor},
    {"tt.descriptor_load", importDescriptorLoad},
    {"tt.descriptor_store", importDescriptorStore},
    {"tt.descriptor_reduce", importDescriptorStore},
    {"tt.descriptor_gather", importDescriptorGather},
    {"tt.descriptor_scatter", importDescriptorScatter},
    {"gpu.barrier", [](Importer& in) { in.make<tile::BarrierOp>(); }},
    {"ttg.barrier", [](Importer& in) { in.make<tile::BarrierOp>(); }},
    {"tt.grid_dependency_wait", [](Importer& in) { in.make<tile::WaitForPriorGridOp>(); }},
    {"tt.grid_dependency_launch_dependents", [](Importer& in) { in.make<tile::ReleaseNextGridOp>(); }},
});

}  // namespace

Descriptor makeDescriptor(Importer& in, Value base, ArrayRef<Value> sizes, ArrayRef<Value> strides, mlir::Type element,
                          detail::DescriptorMode mode) {
  if (sizes.empty()) in.fail("a tensor descriptor has at least one dimension");
  Descriptor made{base, mode.pads_with_nan ? in.constant(element, NAN) : in.zero(element),
                  in.integer(in.builder.getI1Type(), mode.rounds_to_tf32 && element.isF32())};
  for (const Value size : sizes) made.sizes.push_back(in.toIndex(size));
  for (const Value stride : strides.drop_back()) made.strides.push_back(aligned(in, stride, element, 0));
  made.strides.push_back(in.index(1));
  return made;
}

bool importMemory(Importer& importer) { return dispatch(importer, kHandlers); }

}  // namespace tw::ttir
