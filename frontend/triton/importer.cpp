#include "frontend/triton/importer.h"

#include <llvm/ADT/StringExtras.h>
#include <mlir/IR/Verifier.h>

#include "compiler/emit/nvidia/entry_name.h"
#include "dialects/tile/cooperative.h"
#include "frontend/trace/scalar_type.h"
#include "runtime/launch/whole_program.h"

namespace tw::ttir {
namespace {

/// Calls and shared blocks are imported once for each use, so a short text could make a vast kernel.
constexpr int64_t kMostOps = 1'000'000;

constexpr auto kTypes = std::to_array<std::pair<StringRef, DType>>({
    {"i1", DType::boolean}, {"i8", DType::i8},         {"i16", DType::i16},         {"i32", DType::i32},
    {"i64", DType::i64},    {"ui8", DType::u8},        {"ui16", DType::u16},        {"ui32", DType::u32},
    {"ui64", DType::u64},   {"si8", DType::i8},        {"si16", DType::i16},        {"si32", DType::i32},
    {"si64", DType::i64},   {"f16", DType::f16},       {"bf16", DType::bf16},       {"f32", DType::f32},
    {"f64", DType::f64},    {"f8E5M2", DType::f8e5m2}, {"f8E4M3FN", DType::f8e4m3},
});

DType dtypeOf(const Importer& importer, const Type& type) {
  for (const auto& [name, dtype] : kTypes)
    if (name == type.element) return dtype;
  importer.fail("Tilewright does not support Triton's type '" + type.element + "'");
}

}  // namespace

Imported import(mlir::MLIRContext& context, const detail::TritonSource& source) {
  const std::vector<Op> functions = parse(source.text, source.file);
  return Importer(context, functions).importKernel(source);
}

Importer::Importer(mlir::MLIRContext& context, ArrayRef<Op> ops)
    : builder(mlir::UnknownLoc::get(&context), &context), diagnostics(&context) {
  for (const Op& op : ops) {
    enter(op);
    if (op.name != "tt.func") fail("expected Triton's 'tt.func', but found '" + op.name + "'");
    functions[op.literal] = &op;
  }
}

Imported Importer::importKernel(const detail::TritonSource& source) {
  const auto kernels =
      llvm::filter_to_vector(llvm::map_range(functions, [](auto& entry) { return entry.second; }),
                             [](const Op* op) { return op->words.empty() || op->words[0].text != "private"; });
  if (kernels.size() != 1)
    throw KernelError(
        fmt::format("{}: error: TTIR has one public function, and this has {}", source.file, kernels.size()));
  const Op& function = *kernels.front();
  enter(function);
  Imported imported{mlir::ModuleOp::create(builder.getLoc())};
  builder.setInsertionPointToEnd(imported.module->getBody());
  imported.kernel = mlir::func::FuncOp::create(builder, compiler::entryNameFor(unescape(function.literal)),
                                               builder.getFunctionType({}, {}));
  // Its tiles and warps were chosen for what `ptxas` does.
  imported.kernel->setAttr(detail::kWholeProgramAttribute, builder.getUnitAttr());
  if (source.is_cooperative) imported.kernel->setAttr(tile::kCooperative, builder.getUnitAttr());
  mlir::Block* body = imported.kernel.addEntryBlock();
  builder.setInsertionPointToEnd(body);
  const SmallVector<Parts> arguments = declareParameters(function, source, imported);
  imported.kernel.setType(builder.getFunctionType(body->getArgumentTypes(), {}));
  importRegion(region(0), function.arguments, arguments);
  mlir::func::ReturnOp::create(builder);
  if (failed(mlir::verify(*imported.module))) throw KernelError(diagnostics.errors);
  return imported;
}

/// A descriptor is followed by its sizes and strides, so the parameter itself needs to be only its base.
SmallVector<Parts> Importer::declareParameters(const Op& function, const detail::TritonSource& source,
                                               Imported& imported) {
  mlir::Block& body = imported.kernel.front();
  for (const Definition& argument : function.arguments) {
    const bool isPointer = argument.type.kind != Type::number;
    if (argument.type.kind != Type::descriptor && !argument.type.shape.empty()) fail("a kernel cannot take a tensor");
    body.addArgument(isPointer ? builder.getType<tile::PointerType>() : elementOf(argument.type), builder.getLoc());
    imported.parameters.push_back(
        {.name = argument.name.str(),
         .dtype = dtypeOf(*this, argument.type),
         .is_pointer = isPointer,
         .is_multiple_of_16 = argument.attributes.integer("tt.divisibility").value_or(1) % 16 == 0});
  }
  SmallVector<Parts> arguments;
  size_t descriptors = 0;
  for (const auto& [first, argument] : llvm::enumerate(function.arguments)) {
    arguments.push_back({body.getArgument(first)});
    if (argument.type.kind != Type::descriptor) continue;
    const size_t rank = argument.type.shape.size();
    if (first + 2 * rank >= body.getNumArguments()) fail("a descriptor must be followed by its sizes and strides");
    detail::TritonParameter& base = imported.parameters[first];
    base.is_multiple_of_16 = true;
    for (size_t i = 0; i < 2 * rank; ++i)
      imported.parameters[first + 1 + i].name =
          fmt::format("{}_{}{}", base.name, i < rank ? "shape" : "stride", i % rank);
    imported.parameters[first + rank].is_row_length = true;
    const auto fields = llvm::to_vector_of<Value>(body.getArguments().slice(first + 1, 2 * rank));
    const auto mode =
        descriptors < source.descriptors.size() ? source.descriptors[descriptors] : detail::DescriptorMode();
    ++descriptors;
    arguments.back() = makeDescriptor(*this, body.getArgument(first), ArrayRef(fields).take_front(rank),
                                      ArrayRef(fields).drop_front(rank), elementOf(argument.type), mode)
                           .parts();
  }
  return arguments;
}

void Importer::enter(const Op& op) {
  current = &op;
  builder.setLoc(
      mlir::FileLineColLoc::get(builder.getContext(), unescape(op.place.file), op.place.line, op.place.column));
}

void Importer::importOp(const Op& op) {
  enter(op);
  if (++importedOps > kMostOps)
    fail(fmt::format("the kernel has more than {} ops once its calls are inlined", kMostOps));
  // A combiner can have no effects, and debug mode puts an assert on each sum of integers.
  if (isInCombiner && op.name == "tt.assert") return;
  for (const auto family : {importArithmetic, importShape, importMemory, importControl, importDot, importLibrary})
    if (family(*this)) return;
  fail("Tilewright does not support Triton's op '" + op.name + "'");
}

bool dispatch(Importer& importer, ArrayRef<Handler> handlers) {
  const auto* found = llvm::find_if(handlers, [&](const Handler& each) { return each.first == importer.op().name; });
  if (found != handlers.end()) found->second(importer);
  return found != handlers.end();
}

void Importer::fail(const llvm::Twine& what) const {
  throw KernelError(fmt::format("{}:{}: error: {}", unescape(op().place.file), op().place.line, what.str()));
}

void Importer::check(mlir::Operation* made) const {
  if (failed(made->getName().verifyInvariants(made)))
    throw KernelError(fmt::format("{}\n  in Triton's op '{}'", diagnostics.errors, op().name.str()));
}

Importer::Scope::Scope(Importer& importer) : importer(importer), size(importer.definedNames.size()) {
  constexpr int kMostDepth = 400;
  if (importer.depth == kMostDepth) importer.fail("calls, loops and branches are nested too deeply");
  ++importer.depth;
}

Importer::Scope::~Scope() {
  for (; importer.definedNames.size() > size; importer.definedNames.pop_back())
    importer.names.erase(importer.definedNames.back());
  --importer.depth;
}

void Importer::define(ArrayRef<Definition> definitions, ArrayRef<Parts> values) {
  for (const Definition& definition : definitions) {
    if (definition.count > values.size()) fail("'" + op().name + "' names more values than it has");
    names[definition.name].assign(values.begin(), values.begin() + definition.count);
    definedNames.push_back(definition.name);
    values = values.drop_front(definition.count);
  }
  if (!values.empty()) fail("'" + op().name + "' has more values than it names");
}

/// On a tile the hint speaks of the first element of each run. Only loaded values are sure to have no runs.
Value Importer::withDivisor(Value value, std::optional<int64_t> divisor) {
  const bool speaksOfAll =
      tile::shapeOf(value.getType()).empty() ||
      (op().name == "tt.load" && tile::shapeOf(value.getType()).size() == 1 && !op().attributes.find("tt.contiguity"));
  if (divisor <= 1 || !speaksOfAll || isa<mlir::FloatType>(getElementTypeOrSelf(value)) ||
      matchPattern(value, mlir::m_Constant()))
    return value;
  return make<tile::AssumeOp>(value.getType(), value, divisor.value_or(1), nullptr, nullptr);
}

void Importer::giveParts(ArrayRef<Parts> results) { define(op().results, results); }

void Importer::give(mlir::ValueRange results) {
  const std::optional<int64_t> divisor = op().attributes.integer("tt.divisibility");
  SmallVector<Parts> parts;
  for (const Value result : results) parts.push_back({withDivisor(result, divisor)});
  giveParts(parts);
}

const Parts& Importer::partsOf(const Use& use) const {
  const auto found = names.find(use.name);
  if (found == names.end() || use.result >= found->second.size()) fail("the value %" + use.name + " is not defined");
  return found->second[use.result];
}

Value Importer::operand(size_t index) const {
  if (index >= op().operands.size()) fail("'" + op().name + "' has too few operands");
  const Parts& parts = partsOf(op().operands[index]);
  if (parts.size() != 1) fail("'" + op().name + "' cannot take a tensor descriptor");
  return parts.front();
}

SmallVector<Value> Importer::operands(size_t first) const {
  SmallVector<Value> values;
  for (size_t i = first; i < op().operands.size(); ++i) values.push_back(operand(i));
  return values;
}

Parts Descriptor::parts() const {
  Parts all{base, fill, roundsToTf32};
  all.append(sizes);
  all.append(strides);
  return all;
}

Descriptor Importer::descriptor() const {
  const size_t rank = type().shape.size();
  if (op().operands.empty() || rank == 0 || partsOf(op().operands[0]).size() != 3 + 2 * rank)
    fail("'" + op().name + "' needs a tensor descriptor");
  const ArrayRef<Value> parts = partsOf(op().operands[0]);
  return {parts[0], parts[1], parts[2], llvm::to_vector(parts.slice(3, rank)), llvm::to_vector(parts.take_back(rank))};
}

const Type& Importer::type(size_t index) const {
  if (index >= op().types.size()) fail("'" + op().name + "' lacks a type");
  return op().types[index];
}

mlir::Type Importer::resultType() const {
  return convert(op().resultTypes.empty() ? type(op().types.size() - 1) : op().resultTypes.back());
}

StringRef Importer::word(size_t index) const {
  if (index >= op().words.size()) fail("'" + op().name + "' lacks a keyword");
  return op().words[index].text;
}

int64_t Importer::integer(StringRef attribute) const {
  const std::optional<int64_t> number = op().attributes.integer(attribute);
  if (!number || !llvm::isInt<32>(*number)) fail("'" + op().name + "' needs the attribute '" + attribute + "'");
  return *number;
}

const Region& Importer::region(size_t index) const {
  if (index >= op().regions.size()) fail("'" + op().name + "' lacks a region");
  return op().regions[index];
}

mlir::Type Importer::elementOf(const Type& type) const {
  return tracer::scalar_type(builder.getContext(), dtypeOf(*this, type));
}

mlir::Type Importer::tileOf(ArrayRef<int64_t> shape, mlir::Type element) const {
  int64_t elements = 1;
  for (const int64_t extent : shape)
    if (extent < 1 || extent > tile::kMaxElements || (elements *= extent) > tile::kMaxElements)
      fail(fmt::format("a tensor has 1 to {} elements", tile::kMaxElements));
  return shape.empty() ? element : mlir::RankedTensorType::get(shape, element);
}

mlir::Type Importer::convert(const Type& type) const {
  if (type.kind == Type::descriptor) fail("'" + op().name + "' cannot give a tensor descriptor");
  return tileOf(type.shape,
                type.kind == Type::pointer ? tile::PointerType::get(builder.getContext()) : elementOf(type));
}

Value Importer::make(StringRef name, mlir::Type result, mlir::ValueRange operands) {
  mlir::Operation* made =
      builder.insert(mlir::Operation::create(mlir::OperationState(builder.getLoc(), name, operands, result)));
  check(made);
  return made->getResult(0);
}

Value Importer::constant(mlir::Type type, double number) {
  const mlir::Type element = getElementTypeOrSelf(type);
  if (!isa<mlir::FloatType>(element)) fail("'" + op().name + "' needs floats");
  return splat(make<arith::ConstantOp>(builder.getFloatAttr(element, number)), type);
}

Value Importer::integer(mlir::Type type, int64_t number) {
  const mlir::Type element = getElementTypeOrSelf(type);
  if (!element.isInteger()) fail("'" + op().name + "' needs integers");
  return splat(make<arith::ConstantOp>(builder.getIntegerAttr(element, number)), type);
}

Value Importer::zero(mlir::Type type) {
  if (!isa<tile::PointerType>(getElementTypeOrSelf(type))) return make<arith::ConstantOp>(builder.getZeroAttr(type));
  // A parameter, unlike a null pointer, does not seem to alias all the others.
  mlir::Operation* parent = builder.getBlock()->getParentOp();
  auto kernel = isa<mlir::func::FuncOp>(parent) ? cast<mlir::func::FuncOp>(parent)
                                                : parent->getParentOfType<mlir::func::FuncOp>();
  for (const Value argument : kernel.getArguments())
    if (isa<tile::PointerType>(argument.getType())) return splat(argument, type);
  return splat(make<tile::IntToPtrOp>(getElementTypeOrSelf(type), index(0)), type);
}

Value Importer::splat(Value value, mlir::Type like) {
  if (!isa<mlir::RankedTensorType>(like) || isa<mlir::RankedTensorType>(value.getType())) return value;
  return builder.createOrFold<tile::SplatOp>(tile::withElement(like, value.getType()), value);
}

Value Importer::reshape(Value value, ArrayRef<int64_t> shape) {
  const mlir::Type type = tileOf(shape, getElementTypeOrSelf(value));
  if (type == value.getType() || tile::shapeOf(value.getType()).empty()) return splat(value, type);
  return shape.empty() ? Value(make<tile::ItemOp>(type, value)) : make<tile::ReshapeOp>(type, value);
}

Value Importer::broadcast(Value value, ArrayRef<int64_t> shape) {
  const mlir::Type type = tileOf(shape, getElementTypeOrSelf(value));
  return type == value.getType() ? value : make<tile::BroadcastOp>(type, value);
}

Value Importer::toIndex(Value value) {
  if (getElementTypeOrSelf(value).isInteger(64)) return value;
  if (const Value source = indices.lookup(value)) return source;
  const mlir::Type wide = tile::withElement(value.getType(), builder.getI64Type());
  llvm::APInt number;
  return matchPattern(value, mlir::m_ConstantInt(&number)) ? integer(wide, number.getSExtValue())
                                                           : make<arith::ExtSIOp>(wide, value);
}

Value Importer::fromIndex(Value value, mlir::Type element) {
  if (element.isInteger(64)) return value;
  const Value narrow = make<arith::TruncIOp>(tile::withElement(value.getType(), element), value);
  if (!isInCombiner) indices[narrow] = value;
  return narrow;
}

Value Importer::bitcast(Value value, mlir::Type element) {
  if (getElementTypeOrSelf(value) == element) return value;
  return make<arith::BitcastOp>(tile::withElement(value.getType(), element), value);
}

Value Importer::convertFloat(Value value, mlir::Type element) {
  const mlir::Type from = getElementTypeOrSelf(value), type = tile::withElement(value.getType(), element);
  if (from == element) return value;
  if (tile::isFp8(from) || tile::isFp8(element) || tile::bitsOf(from) == tile::bitsOf(element))
    return make<tile::ConvertOp>(type, value);
  return make(tile::bitsOf(from) < tile::bitsOf(element) ? "arith.extf" : "arith.truncf", type, value);
}

}  // namespace tw::ttir
