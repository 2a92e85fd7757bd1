#pragma once

#include <llvm/IR/IRBuilder.h>

#include <deque>
#include <functional>
#include <map>

// 64-bit integers and addresses are kept symbolic, as a sum of scaled run-time values plus a constant. A thread's
// elements then share their run-time part, so an access takes one address and immediate offsets; each part is computed
// in 32 bits when its own range allows; and parts are added outermost loop first, so that the steady ones hoist.

namespace tw::compiler {

struct Interval {
  __int128 min = INT64_MIN, max = INT64_MAX;

  bool isWithin(__int128 low, __int128 high) const { return min >= low && max <= high; }
  bool fits32() const { return isWithin(INT32_MIN, INT32_MAX); }
  bool fits64() const { return isWithin(INT64_MIN, INT64_MAX); }
};

/// A run-time `i64`, or an `i32` that stands for its sign extension.
struct Atom {
  llvm::Value* value;
  Interval range;
  /// How many regions deep it can change, then its age.
  std::pair<int, size_t> order;
  /// In place of `value`, for one that is computed wherever it is used.
  std::function<llvm::Value*()> compute;
};

using Terms = llvm::SmallVector<std::pair<const Atom*, int64_t>, 4>;

struct Sum {
  Terms terms;
  /// Before wrapping, so it may pass 64 bits.
  Interval range;
  /// Of the factors.
  uint64_t gcd;
};

struct Index {
  const Sum* sum = nullptr;
  int64_t offset = 0;

  bool isConstant() const { return sum == nullptr; }
  Interval range() const;
  bool isMultipleOf(int64_t number) const { return offset % number == 0 && (!sum || sum->gcd % number == 0); }
  bool operator==(const Index&) const = default;
};

/// Arithmetic on indices. It emits each pure instruction once in a scope, which the emitter uses for its own too.
class Indexer {
 public:
  explicit Indexer(llvm::IRBuilder<>& builder) : builder(builder) {}

  /// What is emitted while one of these lives is not reused after it.
  class Scope {
   public:
    explicit Scope(Indexer& indexer) : indexer(indexer), size(indexer.keys.size()) { ++indexer.depth; }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    Indexer& indexer;
    size_t size;
  };

  static Index constant(int64_t value) { return {nullptr, value}; }
  /// An integer of any width, read as signed, whose value is in `range`.
  Index of(llvm::Value* value, Interval range) { return atom(value, range, depth); }
  /// The same, for one that no loop changes.
  Index ofSteady(llvm::Value* value, Interval range) { return atom(value, range, 0); }

  Index add(Index a, Index b);
  Index subtract(Index a, Index b) { return add(a, scale(b, -1)); }
  Index scale(Index a, int64_t factor);
  Index multiply(Index a, Index b);
  /// These round down, and need `a` within 62 bits and a positive divisor.
  Index divide(Index a, int64_t divisor) { return divideWithRemainder(a, divisor).first; }
  Index remainder(Index a, int64_t divisor);
  /// For small numbers that are not negative.
  Index exclusiveOr(Index a, Index b);

  llvm::Value* less(Index a, Index b);
  llvm::Value* toInteger(Index a, unsigned bits);

  llvm::Value* binary(llvm::Instruction::BinaryOps opcode, llvm::Value* a, llvm::Value* b);
  llvm::Value* compare(llvm::CmpInst::Predicate predicate, llvm::Value* a, llvm::Value* b);
  llvm::Value* resize(llvm::Value* value, unsigned bits);
  llvm::Value* both(llvm::Value* a, llvm::Value* b);
  llvm::Value* either(llvm::Value* a, llvm::Value* b);
  llvm::Value* negate(llvm::Value* a) { return binary(llvm::Instruction::Xor, a, builder.getTrue()); }
  llvm::Value* select(llvm::Value* condition, llvm::Value* a, llvm::Value* b);

  /// Names a pure computation: what it is, and up to three inputs.
  using Key = std::tuple<uintptr_t, const void*, const void*, const void*>;
  llvm::Value* once(Key key, llvm::function_ref<llvm::Value*()> emit);

 private:
  Index atom(llvm::Value* value, Interval range, int level);
  size_t atomCount() const { return atoms.size() + wrappedAtoms.size(); }
  Index make(Terms terms, int64_t offset);
  /// The sum cut where its atoms' depth changes.
  llvm::SmallVector<const Sum*> layersOf(const Sum* sum);
  std::pair<Index, Index> divideWithRemainder(Index a, int64_t divisor);
  /// The remainder of an `a` below twice the divisor.
  Index wrapOnce(Index a, int64_t divisor);
  /// In 32 bits if it fits them or `bits` asks for no more.
  llvm::Value* emitSum(const Sum* sum, unsigned bits);
  llvm::Value* emitNarrowest(Index a) { return toInteger(a, a.range().fits32() ? 32 : 64); }

  llvm::IRBuilder<>& builder;
  int depth = 0;
  llvm::DenseMap<Key, llvm::Value*> emitted;
  std::vector<Key> keys;
  std::map<std::tuple<llvm::Value*, int64_t, int64_t>, Atom> atoms;
  std::map<std::tuple<const Sum*, int64_t, int64_t>, Atom> wrappedAtoms;
  std::map<Terms, Sum> sums;
  llvm::DenseMap<std::pair<const Sum*, const Sum*>, const Sum*> additions;
};

}  // namespace tw::compiler
