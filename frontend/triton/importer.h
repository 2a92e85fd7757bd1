// Turns TTIR into `tile`, op by op, with Triton's meaning.
#pragma once

#include <llvm/ADT/StringMap.h>
#include <tilewright/detail/triton_kernel.h>

#include "compiler/diagnostics.h"
#include "dialects/tile/tile.h"
#include "frontend/triton/syntax.h"

namespace tw::ttir {

namespace arith = mlir::arith;
namespace math = mlir::math;
namespace scf = mlir::scf;
using llvm::ArrayRef;
using llvm::SmallVector;
using llvm::StringRef;
using mlir::Value;

struct Imported {
  mlir::OwningOpRef<mlir::ModuleOp> module;
  mlir::func::FuncOp kernel;
  std::vector<detail::TritonParameter> parameters;
};

/// Throws KernelError, with the Python line, for what Tilewright does not support.
Imported import(mlir::MLIRContext& context, const detail::TritonSource& source);

/// What stands for one TTIR value: one value, or the fields of a `Descriptor`.
using Parts = SmallVector<Value, 1>;

/// A tensor descriptor, which is a view that the kernel may pass around.
struct Descriptor {
  Value base;
  /// What a load gives outside the array, and whether it rounds f32 to tf32.
  Value fill, roundsToTf32;
  SmallVector<Value> sizes, strides;

  Parts parts() const;
};

class Importer {
 public:
  Importer(mlir::MLIRContext& context, ArrayRef<Op> functions);

  Imported importKernel(const detail::TritonSource& source);

  /// The op that is being imported.
  const Op& op() const { return *current; }
  [[noreturn]] void fail(const llvm::Twine& what) const;

  // What the op has. These fail if it lacks it.
  const Parts& partsOf(const Use& use) const;
  Value operand(size_t index) const;
  Value optionalOperand(size_t index) const { return index < op().operands.size() ? operand(index) : Value(); }
  SmallVector<Value> operands(size_t first = 0) const;
  Descriptor descriptor() const;
  const Type& type(size_t index = 0) const;
  /// The last type that the op names.
  mlir::Type resultType() const;
  StringRef word(size_t index) const;
  int64_t integer(StringRef attribute) const;
  const Region& region(size_t index) const;

  /// The value in `table` for a word of Triton's.
  template <class T>
  T choose(StringRef key, std::initializer_list<std::pair<StringRef, T>> table) const {
    for (const auto& [name, value] : table)
      if (name == key) return value;
    fail("Tilewright does not support '" + key + "' in Triton's op '" + op().name + "'");
  }

  mlir::Type elementOf(const Type& type) const;
  mlir::Type convert(const Type& type) const;
  mlir::Type tileOf(ArrayRef<int64_t> shape, mlir::Type element) const;

  /// Gives the op's results their values.
  void give(mlir::ValueRange results);
  void giveParts(ArrayRef<Parts> results);

  /// Builds an op with no regions, and fails if its operands do not suit it.
  template <class OpType, class... Arguments>
  OpType make(Arguments&&... arguments) {
    auto made = OpType::create(builder, std::forward<Arguments>(arguments)...);
    check(made);
    return made;
  }
  Value make(StringRef name, mlir::Type result, mlir::ValueRange operands);

  /// A scalar or tile of one number.
  Value constant(mlir::Type type, double number);
  Value integer(mlir::Type type, int64_t number);
  Value index(int64_t number) { return integer(builder.getI64Type(), number); }
  Value zero(mlir::Type type);
  /// `value` in the shape of `like`, if it is a scalar.
  Value splat(Value value, mlir::Type like);
  /// An empty shape gives a scalar.
  Value reshape(Value value, ArrayRef<int64_t> shape);
  Value broadcast(Value value, ArrayRef<int64_t> shape);
  /// Sign-extends to i64.
  Value toIndex(Value value);
  /// Truncates an index that is known to fit `element`.
  Value fromIndex(Value value, mlir::Type element);
  Value bitcast(Value value, mlir::Type element);
  Value toBits(Value value) { return bitcast(value, builder.getIntegerType(tile::bitsOf(value.getType()))); }
  Value convertFloat(Value value, mlir::Type element);
  Value compare(arith::CmpIPredicate predicate, Value a, Value b) { return make<arith::CmpIOp>(predicate, a, b); }
  Value select(Value condition, Value a, Value b) { return make<arith::SelectOp>(splat(condition, a.getType()), a, b); }

  /// Imports a region at the builder's place, and gives the operands of the terminator that ends it.
  SmallVector<Parts> importRegion(const Region& region, ArrayRef<Definition> names, ArrayRef<Parts> arguments);
  /// The same for a function of scalars that can have no region of its own, so that both sides of a branch run.
  SmallVector<Value> importCombiner(const Region& region, mlir::ValueRange arguments);

  mlir::ImplicitLocOpBuilder builder;

 private:
  friend class ControlFlow;
  using Names = llvm::StringMap<SmallVector<Parts, 1>>;

  /// The names that are defined while one of these lives are forgotten after it.
  class Scope {
   public:
    explicit Scope(Importer& importer);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    Importer& importer;
    size_t size;
  };

  void enter(const Op& op);
  void importOp(const Op& op);
  void check(mlir::Operation* made) const;
  void define(ArrayRef<Definition> definitions, ArrayRef<Parts> values);
  Value withDivisor(Value value, std::optional<int64_t> divisor);
  SmallVector<Parts> declareParameters(const Op& function, const detail::TritonSource& source, Imported& imported);

  compiler::Diagnostics diagnostics;
  llvm::StringMap<const Op*> functions;
  const Op* current = nullptr;
  Names names;
  std::vector<StringRef> definedNames;
  llvm::DenseMap<Value, Value> indices;
  bool isInCombiner = false;
  int depth = 0;
  int64_t importedOps = 0;
};

/// A descriptor whose strides keep Triton's promise: multiples of 16 bytes, and 1 for the last.
Descriptor makeDescriptor(Importer& importer, Value base, ArrayRef<Value> sizes, ArrayRef<Value> strides,
                          mlir::Type element, detail::DescriptorMode mode);

// Each of these imports the current op, or returns false if it is of another family.
bool importArithmetic(Importer& importer);
bool importControl(Importer& importer);
bool importDot(Importer& importer);
bool importLibrary(Importer& importer);
bool importMemory(Importer& importer);
bool importShape(Importer& importer);

/// Marks a math op as the hardware's approximation, if Triton compiles it to that.
Value approximateAsTriton(Value result);

/// For a family's table of ops.
using Handler = std::pair<StringRef, void (*)(Importer&)>;
bool dispatch(Importer& importer, ArrayRef<Handler> handlers);

}  // namespace tw::ttir
