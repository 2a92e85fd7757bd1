#include "compiler/emit/index.h"

#include <numeric>

using namespace llvm;

namespace tw::compiler {
namespace {

using Wide = __int128;

// A longer sum is data being added up, not an address.
constexpr size_t kMaxTerms = 12;

// Kinds of key, beside LLVM's opcodes.
constexpr uintptr_t kCompare = 0x100, kResize = 0x200, kSum = 0x300;

int64_t wrap(Wide value) { return static_cast<int64_t>(static_cast<uint64_t>(value)); }

/// Past 64 bits a range only says that the value may have wrapped, so it need not grow further.
Interval product(Interval a, Interval b) {
  constexpr Wide kFar = Wide{1} << 70;
  if (!a.fits64() || !b.fits64()) return {-kFar, kFar};
  const auto [low, high] = std::minmax({a.min * b.min, a.min * b.max, a.max * b.min, a.max * b.max});
  return low < -kFar || high > kFar ? Interval{-kFar, kFar} : Interval{low, high};
}

Interval plus(Interval a, Interval b) { return {a.min + b.min, a.max + b.max}; }

int depthOf(const Sum* sum) { return sum ? sum->terms.back().first->order.first : 0; }

bool isConstant(Value* mask, bool value) {
  auto* constant = dyn_cast<ConstantInt>(mask);
  return constant && constant->isOne() == value;
}

}  // namespace

Interval Index::range() const { return plus(sum ? sum->range : Interval{0, 0}, {offset, offset}); }

Indexer::Scope::~Scope() {
  for (; indexer.keys.size() > size; indexer.keys.pop_back()) indexer.emitted.erase(indexer.keys.back());
  --indexer.depth;
}

Value* Indexer::once(Key key, function_ref<Value*()> emit) {
  if (Value* known = emitted.lookup(key)) return known;
  Value* value = emit();
  keys.push_back(key);
  return emitted[key] = value;
}

Value* Indexer::binary(Instruction::BinaryOps opcode, Value* a, Value* b) {
  if (b == ConstantExpr::getBinOpIdentity(opcode, b->getType(), /*AllowRHSConstant=*/true)) return a;
  return once({opcode, a, b, nullptr}, [&] { return builder.CreateBinOp(opcode, a, b); });
}

Value* Indexer::compare(CmpInst::Predicate predicate, Value* a, Value* b) {
  return once({kCompare + predicate, a, b, nullptr}, [&] { return builder.CreateCmp(predicate, a, b); });
}

Value* Indexer::resize(Value* value, unsigned bits) {
  if (value->getType()->isIntegerTy(bits)) return value;
  return once({kResize + bits, value, nullptr, nullptr},
              [&] { return builder.CreateSExtOrTrunc(value, builder.getIntNTy(bits)); });
}

Value* Indexer::both(Value* a, Value* b) {
  if (isConstant(a, true) || isConstant(b, false) || a == b) return b;
  return isConstant(a, false) ? a : binary(Instruction::And, a, b);
}

Value* Indexer::either(Value* a, Value* b) {
  if (isConstant(a, false) || isConstant(b, true) || a == b) return b;
  return isConstant(a, true) ? a : binary(Instruction::Or, a, b);
}

Value* Indexer::select(Value* condition, Value* a, Value* b) {
  if (isa<ConstantInt>(condition) || a == b) return isConstant(condition, true) ? a : b;
  return once({Instruction::Select, condition, a, b}, [&] { return builder.CreateSelect(condition, a, b); });
}

Index Indexer::atom(Value* value, Interval range, int level) {
  if (auto* known = dyn_cast<ConstantInt>(value)) return constant(known->getSExtValue());
  if (!range.fits64()) range = {};
  const auto [entry, isNew] =
      atoms.try_emplace({value, wrap(range.min), wrap(range.max)}, Atom{value, range, {level, atomCount()}});
  return make({{&entry->second, 1}}, 0);
}

Index Indexer::make(Terms terms, int64_t offset) {
  erase_if(terms, [](const auto& term) { return term.second == 0; });
  if (terms.empty()) return constant(offset);
  const auto [entry, isNew] = sums.try_emplace(terms, Sum{terms, {0, 0}, 0});
  Sum& sum = entry->second;
  if (isNew)
    for (const auto& [atom, factor] : terms) {
      sum.range = plus(sum.range, product(atom->range, {factor, factor}));
      sum.gcd = std::gcd(sum.gcd, AbsoluteValue(factor));
    }
  return {&sum, offset};
}

Index Indexer::add(Index a, Index b) {
  const int64_t offset = wrap(Wide{a.offset} + b.offset);
  if (!a.sum || !b.sum) return {a.sum ? a.sum : b.sum, offset};
  const auto [entry, isNew] = additions.try_emplace({a.sum, b.sum});
  if (isNew) {
    Terms terms = a.sum->terms;
    for (const auto& term : b.sum->terms) {
      auto* place = partition_point(terms, [&](const auto& other) { return other.first->order < term.first->order; });
      if (place != terms.end() && place->first == term.first)
        place->second = wrap(Wide{place->second} + term.second);
      else
        terms.insert(place, term);
    }
    entry->second = make(std::move(terms), 0).sum;
  }
  const Sum* sum = entry->second;
  if (sum && sum->terms.size() > kMaxTerms) sum = atom(emitSum(sum, 64), sum->range, depthOf(sum)).sum;
  return {sum, offset};
}

Index Indexer::scale(Index a, int64_t factor) {
  if (factor == 1) return a;
  Terms terms = a.sum ? a.sum->terms : Terms();
  for (auto& term : terms) term.second = wrap(Wide{term.second} * factor);
  return make(std::move(terms), wrap(Wide{a.offset} * factor));
}

SmallVector<const Sum*> Indexer::layersOf(const Sum* sum) {
  SmallVector<const Sum*> layers;
  for (ArrayRef rest(sum->terms); !rest.empty();) {
    const auto layer =
        rest.take_while([&](const auto& term) { return term.first->order.first == rest[0].first->order.first; });
    layers.push_back(make(Terms(layer), 0).sum);
    rest = rest.drop_front(layer.size());
  }
  return layers;
}

Index Indexer::multiply(Index a, Index b) {
  Index result = add(scale(a, b.offset), scale({b.sum}, a.offset));
  if (!a.sum || !b.sum) return result;
  // The common factor stays outside the product, which then fits 32-bit operands more often.
  const auto factorOut = [&](const Sum* sum) {
    const auto factor =
        static_cast<int64_t>(std::min<uint64_t>(sum->gcd, uint64_t{1} << 62) == sum->gcd ? sum->gcd : 1);
    Terms terms = sum->terms;
    for (auto& term : terms) term.second /= factor;
    return std::pair(make(std::move(terms), 0), factor);
  };
  for (const Sum* left : layersOf(a.sum))
    for (const Sum* right : layersOf(b.sum)) {
      const auto [x, xFactor] = factorOut(left);
      const auto [y, yFactor] = factorOut(right);
      const Interval range = product(x.range(), y.range());
      const unsigned bits = range.fits32() ? 32 : 64;
      Value* value = binary(Instruction::Mul, toInteger(x, bits), toInteger(y, bits));
      result = add(result,
                   scale(atom(value, range, std::max(depthOf(left), depthOf(right))), wrap(Wide{xFactor} * yFactor)));
    }
  return result;
}

std::pair<Index, Index> Indexer::divideWithRemainder(Index a, int64_t divisor) {
  Terms whole, partial;
  for (const auto& [atom, factor] : a.sum ? a.sum->terms : Terms())
    factor % divisor == 0 ? whole.push_back({atom, factor / divisor}) : partial.push_back({atom, factor});
  Index rest = make(std::move(partial), a.offset);
  // Whole divisors move to the quotient until the rest starts in [0, divisor).
  const Interval range = rest.range();
  if (!range.isWithin(-(Wide{1} << 62), Wide{1} << 62)) {
    whole.clear();
    rest = atom(toInteger(a, 64), a.range(), depthOf(a.sum));
  }
  const int64_t moved = divideFloorSigned(wrap(rest.range().min), divisor);
  const Index quotient = make(std::move(whole), moved);
  rest.offset -= moved * divisor;
  if (rest.range().max < divisor) return {quotient, rest};

  // What is below the run-time part's granularity cannot carry, so neighbours share one division.
  const auto granule = static_cast<int64_t>(std::gcd<uint64_t>(rest.sum->gcd, divisor));
  const int64_t low = mod(rest.offset, granule);
  rest.offset -= low;
  Value* dividend = emitNarrowest(rest);
  const Wide most = rest.range().max;
  if (divisor > INT32_MAX) dividend = resize(dividend, 64);
  Value* by = ConstantInt::get(dividend->getType(), divisor);
  const Index more = atom(binary(Instruction::UDiv, dividend, by), {0, most / divisor}, depthOf(rest.sum));
  Value* granules =
      binary(Instruction::UDiv, binary(Instruction::URem, dividend, by), ConstantInt::get(by->getType(), granule));
  const Index left = scale(atom(granules, {0, divisor / granule - 1}, depthOf(rest.sum)), granule);
  return {add(quotient, more), add(left, constant(low))};
}

Index Indexer::remainder(Index a, int64_t divisor) {
  const Interval range = a.range();
  const bool wrapsOnce = range.fits32() && range.isWithin(0, 2 * Wide{divisor} - 1) && range.min < divisor &&
                         range.max >= divisor && a.sum->gcd == 1;
  return wrapsOnce ? wrapOnce(a, divisor) : divideWithRemainder(a, divisor).second;
}

// Most columns of a rotated row's last vector are wanted only in a rare branch, and should take no registers elsewhere.
Index Indexer::wrapOnce(Index a, int64_t divisor) {
  const auto compute = [=, this] {
    Value* whole = toInteger(a, 32);
    Value* wrapped = toInteger(add(a, constant(-divisor)), 32);
    return select(compare(CmpInst::ICMP_ULT, wrapped, whole), wrapped, whole);
  };
  const Atom atom{nullptr, {0, divisor - 1}, {depthOf(a.sum), atomCount()}, compute};
  return make({{&wrappedAtoms.try_emplace({a.sum, a.offset, divisor}, atom).first->second, 1}}, 0);
}

Index Indexer::exclusiveOr(Index a, Index b) {
  if (a.isConstant() && b.isConstant()) return constant(a.offset ^ b.offset);
  const Wide limit = NextPowerOf2(wrap(std::max(a.range().max, b.range().max)));
  return atom(binary(Instruction::Xor, toInteger(a, 32), toInteger(b, 32)), {0, limit - 1},
              std::max(depthOf(a.sum), depthOf(b.sum)));
}

Value* Indexer::less(Index a, Index b) {
  constexpr Wide kSafe = Wide{1} << 61;
  const auto isSafe = [&](Index index) {
    return index.range().isWithin(-kSafe, kSafe) && Index{index.sum}.range().isWithin(-kSafe, kSafe);
  };
  if (!isSafe(a) || !isSafe(b)) return compare(CmpInst::ICMP_SLT, toInteger(a, 64), toInteger(b, 64));
  const Index difference = subtract(a, b);
  const Interval range = difference.range();
  if (range.max < 0 || range.min >= 0) return builder.getInt1(range.max < 0);
  const Index variable{difference.sum};
  if (!variable.range().fits32() && a.range().fits32() && b.range().fits32())
    return compare(CmpInst::ICMP_SLT, toInteger(a, 32), toInteger(b, 32));
  if (!variable.range().fits32() && a.range().isWithin(0, UINT32_MAX) && b.range().isWithin(0, UINT32_MAX))
    return compare(CmpInst::ICMP_ULT, toInteger(a, 32), toInteger(b, 32));
  // Rounding the bound up to the sum's granularity makes neighbours' comparisons one and the same.
  const auto granule = static_cast<int64_t>(difference.sum->gcd);
  Value* value = emitNarrowest(variable);
  return compare(CmpInst::ICMP_SLT, value,
                 ConstantInt::getSigned(value->getType(), divideCeilSigned(-difference.offset, granule) * granule));
}

Value* Indexer::emitSum(const Sum* sum, unsigned bits) {
  return once({kSum + bits, sum, nullptr, nullptr}, [&] {
    struct Partial {
      Value* value = nullptr;
      Interval range{0, 0};
    };
    const auto widthFor = [&](Interval range) { return bits == 32 || range.fits32() ? 32U : 64U; };
    const auto join = [&](Partial a, Partial b) -> Partial {
      if (!a.value || !b.value) return a.value ? a : b;
      const Interval range = plus(a.range, b.range);
      return {binary(Instruction::Add, resize(a.value, widthFor(range)), resize(b.value, widthFor(range))), range};
    };
    Partial total;
    for (const Sum* layer : layersOf(sum)) {
      Partial narrow;
      for (const auto& [atom, factor] : layer->terms) {
        const Interval range = product(atom->range, {factor, factor});
        const unsigned width = widthFor(range);
        Value* value = atom->compute ? atom->compute() : atom->value;
        Value* source = resize(atom->range.fits32() ? resize(value, 32) : value, width);
        const Partial term{binary(Instruction::Mul, source, builder.getInt(APInt(64, factor).trunc(width))), range};
        Partial& into = plus(narrow.range, range).fits32() ? narrow : total;
        into = join(into, term);
      }
      total = join(total, narrow);
    }
    return total.value;
  });
}

Value* Indexer::toInteger(Index a, unsigned bits) {
  const unsigned width = bits <= 32 || a.range().fits32() ? 32 : 64;
  Value* value = builder.getInt(APInt(64, a.offset).trunc(width));
  if (a.sum) value = binary(Instruction::Add, resize(emitSum(a.sum, width), width), value);
  return resize(value, bits);
}

}  // namespace tw::compiler
