// Bounds must be tight as well as safe: one that overshoots an array makes it seem to overlap its neighbour, which
// costs the kernel its asynchronous loads. So masks count, wherever what they test is part of the address.
#include "compiler/analysis/reach/reach.h"

#include "compiler/analysis/accesses.h"
#include "compiler/analysis/reach/index_forms.h"

using namespace mlir;

namespace tw::compiler {
namespace {

using Step = detail::ReachStep;

/// Writes each distinct step once.
class StepWriter {
 public:
  int write(Step::Kind kind, int64_t a = 0, int64_t b = 0) {
    const auto isNumber = [&](int64_t step, int64_t number) { return steps[step] == Step{Step::constant, number}; };
    if (kind == Step::add || kind == Step::multiply) {
      const int64_t neutral = kind == Step::add ? 0 : 1;
      if (isNumber(a, neutral) || isNumber(b, neutral)) return static_cast<int>(isNumber(a, neutral) ? b : a);
    }
    const auto [entry, isNew] = numbers.try_emplace({kind, a, b}, steps.size());
    if (isNew) steps.push_back(entry->first);
    return entry->second;
  }

  std::vector<Step> steps;

 private:
  std::map<Step, int> numbers;
};

/// The intervals of polynomials, under the constraints at one access.
class Bounder {
 public:
  Bounder(const IndexForms& forms, StepWriter& writer, const Constraints& constraints) : forms(forms), writer(writer) {
    for (const Polynomial& constraint : constraints) {
      Polynomial varying;
      for (const auto& [monomial, coefficient] : constraint.terms)
        if (!isUniform(monomial)) varying.add(monomial, coefficient);
      if (varying.terms.empty()) continue;
      const Polynomial uniform = constraint - varying;
      if (varying.terms.begin()->second > 0)
        limits[varying].lower.push_back(0 - uniform);
      else
        limits[0 - varying].upper.push_back(uniform);
    }
  }

  /// Sums and products come out right modulo 2^64, but the remainder or minimum of one that has wrapped does not.
  void allowForWrapping() {
    constexpr int64_t kFar = int64_t{1} << 62;
    unwrapped = writer.write(Step::between, writer.write(Step::constant, -kFar), writer.write(Step::constant, kFar));
  }

  /// Takes out each multiple of a constrained sum of up to `mostTerms` terms, the longest first.
  int bound(Polynomial rest, size_t mostTerms = SIZE_MAX) {
    int total = writer.write(Step::constant, 0);
    for (size_t terms = std::min(mostTerms, rest.terms.size()); terms > 0; --terms) {
      for (const auto& [sum, limit] : limits) {
        if (sum.terms.size() != terms) continue;
        const Polynomial factor = factorOf(sum, rest);
        if (factor.terms.empty()) continue;
        rest = rest - factor * sum;
        total =
            writer.write(Step::add, total, writer.write(Step::multiply, boundTerms(factor), boundWithin(sum, limit)));
      }
    }
    return writer.write(Step::add, total, boundTerms(rest));
  }

 private:
  struct Limit {
    std::vector<Polynomial> lower, upper;
  };

  bool isUniform(const Polynomial::Monomial& monomial) const {
    return llvm::all_of(monomial, [&](int symbol) { return forms[symbol].isUniform; });
  }

  /// The terms whose products with the whole of `sum` are all in `polynomial`.
  static Polynomial factorOf(const Polynomial& sum, const Polynomial& polynomial) {
    Polynomial factor;
    const auto& [pivot, scale] = *sum.terms.begin();
    for (const auto& [monomial, coefficient] : polynomial.quotient(pivot, scale).terms) {
      Polynomial term;
      term.add(monomial, coefficient);
      const auto isPresent = [&](const auto& each) { return polynomial.coefficientOf(each.first) == each.second; };
      if (llvm::all_of((term * sum).terms, isPresent)) factor = factor + term;
    }
    return factor;
  }

  int boundWithin(const Polynomial& sum, const Limit& limit) {
    int result = bound(sum, sum.terms.size() - 1);
    const auto narrow = [&](int from, int to) {
      result = writer.write(Step::intersect, result, writer.write(Step::between, from, to));
    };
    for (const Polynomial& least : limit.lower) narrow(boundTerms(least), writer.write(Step::unknown));
    for (const Polynomial& most : limit.upper) narrow(writer.write(Step::unknown), boundTerms(most));
    return result;
  }

  /// Terms with the same varying symbols are bounded as one, so that `i * n - i` is not taken to be negative.
  int boundTerms(const Polynomial& polynomial) {
    std::map<Polynomial::Monomial, int> factors;
    for (const auto& [monomial, coefficient] : polynomial.terms) {
      Polynomial::Monomial varying;
      int factor = writer.write(Step::constant, coefficient);
      for (const int symbol : monomial) {
        if (forms[symbol].isUniform)
          factor = writer.write(Step::multiply, factor, boundSymbol(symbol));
        else
          varying.push_back(symbol);
      }
      const auto [entry, isNew] = factors.try_emplace(varying, factor);
      if (!isNew) entry->second = writer.write(Step::add, entry->second, factor);
    }
    int total = writer.write(Step::constant, 0);
    for (auto [varying, product] : factors) {
      for (const int symbol : varying) product = writer.write(Step::multiply, product, boundSymbol(symbol));
      total = writer.write(Step::add, total, product);
    }
    return total;
  }

  int boundSymbol(int number) {
    if (const auto found = symbols.find(number); found != symbols.end()) return found->second;
    const Symbol& symbol = forms[number];
    if (forms.pointerOf(number) >= 0) return writer.write(Step::unknown);
    if (symbol.kind <= Step::unknown) return writer.write(symbol.kind, symbol.a.constant(), symbol.b.constant());
    const int a = boundOperand(symbol.a), b = boundOperand(symbol.b);
    return symbols[number] = writer.write(symbol.kind, a, b);
  }

  int boundOperand(const Polynomial& operand) {
    const int step = bound(operand);
    const bool mayWrap = llvm::is_contained({Step::add, Step::multiply}, writer.steps[step].kind);
    return unwrapped && mayWrap ? writer.write(Step::within, step, *unwrapped) : step;
  }

  const IndexForms& forms;
  StepWriter& writer;
  /// By the varying part of each constraint.
  std::map<Polynomial, Limit> limits;
  std::map<int, int> symbols;
  std::optional<int> unwrapped;
};

class ReachFinder {
 public:
  explicit ReachFinder(ArrayRef<unsigned> pointers) : pointers(pointers) {}

  detail::Reach run(func::FuncOp kernel) {
    // Stores go first, so that many loads cannot use up the steps.
    for (const bool writes : {true, false}) {
      visitsWrites = writes;
      visit(kernel.front(), {});
    }
    detail::Reach reach{.steps = std::move(writer.steps), .is_complete = isComplete};
    reach.steps.resize(std::min(reach.steps.size(), detail::Reach::kMaxSteps));
    for (const auto& [key, access] : accesses) reach.accesses.push_back(access);
    return reach;
  }

 private:
  void visit(Block& block, Constraints constraints) {
    for (Operation& op : block) {
      if (auto branch = dyn_cast<scf::IfOp>(op)) {
        for (auto [number, region] : llvm::enumerate(op.getRegions()))
          if (!region.empty()) visit(region.front(), assuming(branch.getCondition(), number == 0, constraints));
        if (!branch.thenBlock()->getOps<tile::ExitOp>().empty())
          forms.assume(branch.getCondition(), {}, /*holds=*/false, constraints);
      } else if (auto loop = dyn_cast<scf::WhileOp>(op)) {
        visit(*loop.getBeforeBody(), constraints);
        visit(*loop.getAfterBody(), assuming(loop.getConditionOp().getCondition(), true, constraints));
      } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
        visit(*loop.getBody(), constraints);
      } else if (pointersOf(&op) && writesGlobal(&op) == visitsWrites) {
        add(&op, constraints);
      }
    }
  }

  Constraints assuming(Value condition, bool holds, Constraints constraints) {
    forms.assume(condition, {}, holds, constraints);
    return constraints;
  }

  template <class ViewOp>
  Polynomial addressIn(ViewOp view, Value box, Constraints& constraints) {
    Polynomial address = forms.of(view.getBase());
    for (auto [dim, extent] : llvm::enumerate(tile::shapeOf(box.getType()))) {
      const Polynomial place = forms.of(view.getOffsets()[dim]) + forms.coordinate(static_cast<int>(dim), extent);
      forms.assumeInside(place, view.getSizes()[dim], constraints);
      address = address + place * forms.of(view.getStrides()[dim]) * tgpu::bytesOf(box.getType());
    }
    // The moves of the base, by `select` and `subview`.
    for (auto move = view.getBase().template getDefiningOp<tile::AddPtrOp>(); move;
         move = move.getBase().template getDefiningOp<tile::AddPtrOp>()) {
      auto scaled = move.getOffset().template getDefiningOp<arith::MulIOp>();
      auto place = scaled ? scaled.getLhs().template getDefiningOp<tile::ViewPlaceOp>() : nullptr;
      if (!place) break;
      forms.assumeInside(forms.of(place.getPlace()), place.getSize(), constraints);
    }
    return address;
  }

  void add(Operation* op, Constraints constraints) {
    if (writer.steps.size() >= detail::Reach::kMaxSteps) {
      isComplete = false;
      return;
    }
    Value data = dataOf(op);
    Polynomial address;
    if (auto load = dyn_cast<tile::LoadViewOp>(op)) {
      data = load.getResult();
      address = addressIn(load, data, constraints);
    } else if (auto store = dyn_cast<tile::StoreViewOp>(op)) {
      data = store.getValue();
      address = addressIn(store, data, constraints);
    } else {
      const Axes axes = axesOf(data);
      address = forms.of(pointersOf(op), axes);
      for (OpOperand& mask : maskOf(op)) forms.assume(mask.get(), axes, /*holds=*/true, constraints);
    }

    const auto base = llvm::find_if(address.terms, [&](const auto& term) {
      return term.first.size() == 1 && term.second == 1 && forms.pointerOf(term.first[0]) >= 0;
    });
    if (base == address.terms.end()) {
      isComplete = false;
      return;
    }
    const int symbol = base->first[0], word = forms.pointerOf(symbol);
    if (!llvm::is_contained(pointers, static_cast<unsigned>(word))) return;
    // Unrolled accesses that differ by a constant share their steps.
    const int64_t first = address.constant(), end = first + tgpu::bytesOf(data.getType());
    const int step = Bounder(forms, writer, constraints).bound(address - Polynomial::of(symbol) - first);
    if (static_cast<size_t>(step) >= detail::Reach::kMaxSteps) {
      isComplete = false;
      return;
    }
    auto& access = accesses.try_emplace({word, step}, detail::ReachAccess{word, step, first, end}).first->second;
    access.first = std::min(access.first, first);
    access.end = std::max(access.end, end);
  }

  ArrayRef<unsigned> pointers;
  IndexForms forms;
  StepWriter writer;
  std::map<std::pair<int, int>, detail::ReachAccess> accesses;
  bool isComplete = true;
  bool visitsWrites = false;
};

}  // namespace

SmallVector<std::optional<StepBound>> boundsOf(ArrayRef<Value> values, detail::Reach& into) {
  IndexForms forms;
  StepWriter writer;
  Bounder bounder(forms, writer, {});
  bounder.allowForWrapping();
  std::vector<bool> isKnown;
  SmallVector<std::optional<StepBound>> bounds(values.size());
  for (auto [value, bound] : llvm::zip(values, bounds)) {
    if (writer.steps.size() >= detail::Reach::kMaxSteps) break;
    const Polynomial form = forms.of(value, axesOf(value));
    const int step = bounder.bound(form - form.constant());
    for (const auto [kind, a, b] : ArrayRef(writer.steps).drop_front(isKnown.size()))
      isKnown.push_back(kind < Step::unknown || (kind > Step::unknown && isKnown[a] && isKnown[b]));
    if (isKnown[step] && static_cast<size_t>(step) < detail::Reach::kMaxSteps && llvm::isInt<62>(form.constant()))
      bound = StepBound{step, form.constant()};
  }
  into.steps = std::move(writer.steps);
  into.steps.resize(std::min(into.steps.size(), detail::Reach::kMaxSteps));
  return bounds;
}

detail::Reach reachOf(func::FuncOp kernel, ArrayRef<unsigned> pointers) {
  return pointers.empty() ? detail::Reach() : ReachFinder(pointers).run(kernel);
}

}  // namespace tw::compiler
