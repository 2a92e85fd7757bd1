// The dots of a loop: where their operands come from, and where their results go.
#include <algorithm>

#include "tools/fuzz/loop_generator.h"

namespace tw::fuzz {

using enum Element;

namespace {

/// The largest operand that a result is cut down to. With fp8 it is kSmall, since those tensor cores keep fewer bits.
constexpr int kLargestOperand = 8;

bool is_matrix(const Shape& shape) { return std::ranges::min(shape) >= 16; }

}  // namespace

Value LoopGenerator::reduce_along(const char* combiner, const Value& matrix, int axis) {
  Shape shape = matrix.type.shape;
  shape[axis] = 1;
  const Type type = matrix.type.shaped(shape);
  const Value result = op(type, "tile.reduce {} axes [{}] : {} -> {} {{", matrix, axis, matrix.type, type);
  const Value left = name({f32}), right = name({f32});
  line("^bb0({}: f32, {}: f32):", left, right);
  ++indent_;
  line("tile.yield {} : f32", binary(combiner, left, right));
  --indent_;
  line("}}");
  return result;
}

Value LoopGenerator::clamp(const Value& value, int limit) {
  const Value above = binary("maxnumf", value, real(value.type, -limit));
  return binary("minnumf", above, real(value.type, limit));
}

Value LoopGenerator::narrow(const Value& value, Element element) {
  const Value small = clamp(value, is_fp8(element) ? kSmall : kLargestOperand);
  if (element != i8) return cast(small, element);
  return op(small.type.of(i8), "arith.fptosi {} : {} to {}", small, small.type, small.type.of(i8));
}

Value LoopGenerator::without_negative_zero(const Value& value) {
  return rescales_ ? binary("addf", value, real(value.type, 0)) : value;
}

/// An online softmax in outline: the running maximum of each row, which may rescale an accumulator.
Value LoopGenerator::subtract_row_max(const Value& value) {
  const Type column{f32, {value.type.shape[0], 1}};
  const size_t maximum = carry([&] { return real(column, 0); }, true);
  const Value old = variables_[maximum].value, now = binary("maxnumf", old, reduce_along("maxnumf", value, 1));
  variables_[maximum].value = now;
  // So that most of a row is still told apart after the clamp.
  const Value shift = binary("minnumf", now, real(column, 2));
  if (rescales_) {
    const Value grew = compare("ogt", now, old), minus = real(column, -1);
    const Value scale = select(grew, minus, real(column, 1));
    for (Variable& variable : variables_) {
      const Shape& shape = variable.value.type.shape;
      if (variable.is_result && is_matrix(shape) && shape[0] == column.shape[0] && choose_.chance(0.6))
        variable.value = binary("mulf", variable.value, spread(scale, shape));
    }
  }
  return binary("subf", value, spread(shift, value.type.shape));
}

/// The work between two dots.
Value LoopGenerator::transform(Value value) {
  const Shape shape = value.type.shape;
  maybe(0.25, [&] { value = binary("subf", value, factor(f32, shape)); });
  maybe(0.15, [&] {
    const Value column = coordinate(shape, 1), row = coordinate(shape, 0);
    const Value diagonal = binary("addi", row, spread(iteration(), shape));
    value = select(compare("sle", column, diagonal), value, real(value.type, 0));
  });
  maybe(0.35, [&] { value = subtract_row_max(value); });
  maybe(0.4, [&] {
    const auto other = std::ranges::find_if(
        results_, [&](const Value& result) { return result.type == value.type && result.name != value.name; });
    if (other == results_.end()) return;
    const Value weights = clamp(*other, 2);
    value = binary("mulf", clamp(value, kSmall), weights);
  });
  maybe(0.25, [&] {
    value = clamp(value, kLargestOperand);
    const Value sums = reduce_along("addf", value, choose_.chance(0.2) ? 0 : 1);
    const size_t total = carry([&] { return real(sums.type, 0); }, true);
    variables_[total].value = binary("addf", variables_[total].value, sums);
  });
  return value;
}

/// Bytes, nibbles or fp8 that are widened, and mostly scaled.
Value LoopGenerator::dequantized(const Type& tile) {
  Value value = stream(tile.of(choose_.pick({i8, i8, e4m3})));
  if (value.type.element == i8) {
    if (choose_.chance(0.4)) {
      const Value nibbles = binary("andi", value, integer(value.type, 3));
      value = binary("subi", nibbles, integer(value.type, 2));
    }
    value = op(tile, "arith.sitofp {} : {} to {}", value, value.type, tile);
  }
  value = cast(value, tile.element);
  return choose_.chance(0.7) ? binary("mulf", value, factor(tile.element, tile.shape)) : value;
}

/// A value that fits as it is or transposed. The latest that nothing has used yet is favoured.
std::optional<Value> LoopGenerator::find(const Values& pool, const std::function<bool(const Shape&)>& fits) {
  Values candidates;
  for (const Value& value : pool) {
    const Shape& shape = value.type.shape;
    if (is_matrix(shape) && (fits(shape) || fits({shape[1], shape[0]}))) candidates.insert(candidates.begin(), value);
  }
  if (candidates.empty()) return std::nullopt;
  auto found = std::ranges::find_if(candidates, [&](const Value& value) { return !taken_.contains(value.name); });
  if (found == candidates.end() || choose_.chance(0.2))
    found = candidates.begin() + choose_.below(std::ssize(candidates));
  taken_.insert(found->name);
  return *found;
}

Generator::Values LoopGenerator::accumulators() const {
  Values values;
  for (const Variable& variable : variables_)
    if (variable.is_result && is_matrix(variable.value.type.shape)) values.push_back(variable.value);
  return values;
}

/// An earlier value whose shape `fits`, or else a new one of the `usual` type.
Value LoopGenerator::dot_operand(const Type& usual, const std::function<bool(const Shape&)>& fits, bool is_left) {
  auto keep = [&](const Value& value) {
    operands_.push_back(value);
    return value;
  };
  auto oriented = [&](const Value& value) {
    const Shape& shape = value.type.shape;
    const bool transposes = !fits(shape) || (fits({shape[1], shape[0]}) && choose_.chance(0.3));
    return transposes ? permute(value, {1, 0}) : value;
  };
  if (choose_.chance(is_left ? 0.6 : 0.15))
    if (const std::optional<Value> result = find(results_, fits))
      return oriented(keep(narrow(transform(*result), usual.element)));
  if (choose_.chance(0.35))
    if (const std::optional<Value> earlier = find(operands_, fits)) return oriented(*earlier);
  if (choose_.chance(is_left ? 0.05 : 0.12)) {
    // State that the loop carries through its dots, as in linear attention.
    const std::optional<Value> known = find(accumulators(), fits);
    const Value state = known ? *known : variables_[new_accumulator(usual.shape)].value;
    return oriented(keep(narrow(state, usual.element)));
  }
  // Operands of 8 and 32 bits are mostly contiguous along K, which is what wgmma reads.
  const bool is_half = bits_of(usual.element) == 16;
  const bool transposes = choose_.chance(is_left ? (is_half ? 0.15 : 0.05) : (is_half ? 0.45 : 0.9));
  const Type stored = transposes ? usual.shaped({usual.shape[1], usual.shape[0]}) : usual;
  Value tile;
  if (choose_.chance(is_left ? 0.35 : 0.1))
    hoist([&] { tile = invariant(stored); });
  else
    tile = is_half && choose_.chance(0.15) ? dequantized(stored) : stream(stored);
  keep(tile);
  return transposes ? permute(tile, {1, 0}) : tile;
}

size_t LoopGenerator::new_accumulator(const Shape& shape) {
  const Type type{f32, shape};
  return carry([&] { return choose_.chance(0.2) ? invariant(type) : real(type, 0); }, true);
}

/// In f32, whatever the operands.
Value LoopGenerator::multiply(const Value& lhs, const Value& rhs, const std::optional<Value>& sum, bool may_be_fast) {
  const Type type{f32, {lhs.type.shape[0], rhs.type.shape[1]}};
  if (element_ == i8) {
    const Value whole = dot({i8, i8, i32}, lhs, rhs, constant(type.of(i32), 0));
    const Value product = op(type, "arith.sitofp {} : {} to {}", whole, whole.type, type);
    return sum ? binary("addf", *sum, product) : product;
  }
  const char* manner = element_ == f32 ? "tf32" : "";
  if (is_fp8(element_) && may_be_fast && choose_.chance(0.5)) manner = "fastAccumulate";
  const Value start = sum ? *sum : real(type, 0);
  return op(type, "tile.dot {}, {}, {} {{{}}} : {}, {} -> {}", lhs, rhs, start, manner, lhs.type, rhs.type, type);
}

void LoopGenerator::accumulate(size_t variable, const Value& lhs, const Value& rhs) {
  Value sum = variables_[variable].value;
  const Shape shape = sum.type.shape;
  if (rescales_ && choose_.chance(0.4)) {
    const Value loaded = factor(f32, shape), zero = real(sum.type, 0), minus = real(sum.type, -1);
    const Value is_negative = compare("olt", loaded, zero);
    sum = binary("mulf", sum, select(is_negative, minus, real(sum.type, 1)));
  }
  if (choose_.chance(is_fp8(element_) || element_ == i8 ? 0.6 : 0.12)) {
    // As in a block-scaled matmul.
    Value scale = factor(f32, shape);
    if (choose_.chance(0.4)) scale = binary("mulf", scale, factor(f32, shape));
    sum = binary("addf", sum, binary("mulf", multiply(lhs, rhs, std::nullopt, true), scale));
  } else {
    sum = choose_.chance(0.1) ? binary("addf", sum, multiply(lhs, rhs, std::nullopt)) : multiply(lhs, rhs, sum);
  }
  variables_[variable].value = sum;
}

void LoopGenerator::write_dot(bool is_last) {
  // An accumulator that this iteration has not yet changed is the likeliest to be added to.
  std::optional<size_t> target;
  for (size_t i = 0; i < variables_.size() && !target; ++i) {
    const Value& value = variables_[i].value;
    if (!variables_[i].is_result || !is_matrix(value.type.shape)) continue;
    if (choose_.chance(value.name == loops_.back().arguments[i].name ? (is_last ? 0.8 : 0.4) : 0.12)) target = i;
  }
  const Shape fixed = target ? variables_[*target].value.type.shape : Shape();
  const int64_t rows = target ? fixed[0] : rows_, least = choose_.chance(0.1) ? 16 : std::min<int64_t>(rows_, 64);
  const Value lhs = dot_operand(
      {element_, {rows, widths_[choose_.below(2)]}},
      [&](const Shape& shape) { return target ? shape[0] == rows : shape[0] >= least; }, true);
  const int64_t depth = lhs.type.shape[1], columns = target ? fixed[1] : widths_[choose_.below(2)];
  const Value rhs = dot_operand(
      {element_, {depth, columns}},
      [&](const Shape& shape) {
        return shape[0] == depth && (target ? shape[1] == columns : shape[1] <= 64 || lhs.type.shape[0] <= 64);
      },
      false);

  const Type type{f32, {lhs.type.shape[0], rhs.type.shape[1]}};
  if (target || choose_.chance(is_last ? 0.8 : 0.25))
    return accumulate(target ? *target : new_accumulator(type.shape), lhs, rhs);
  std::optional<Value> sum;
  if (!results_.empty() && results_.back().type == type && choose_.chance(0.3)) sum = results_.back();
  if (sum) taken_.insert(sum->name);
  results_.push_back(multiply(lhs, rhs, sum));
  maybe(private_share_, [&] { store_private(narrow(without_negative_zero(results_.back()), element_)); });
}

/// Ends the scope of the results from `first_result` on. Each that no dot took goes to memory or to an accumulator.
void LoopGenerator::use_up(size_t first_result) {
  for (size_t i = first_result; i < results_.size(); ++i) {
    const Value result = results_[i];
    maybe(taken_.contains(result.name) ? 0.08 : 1, [&] {
      const int64_t kind = choose_.below(4);
      if (kind == 1) return store_result(result);
      if (kind == 2) return add_result(result);
      const size_t total = carry([&] { return real(result.type, 0); }, true);
      variables_[total].value = binary(kind == 0 ? "addf" : "maxnumf", variables_[total].value, result);
    });
  }
  results_.resize(first_result);
}

}  // namespace tw::fuzz
