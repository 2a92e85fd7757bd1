// Sorting is a bitonic network on integer keys, written in the language itself.
#include <tilewright/language.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <optional>

#include "frontend/autodiff/vjp.h"
#include "frontend/trace/site.h"

namespace tw::detail {
namespace {

// Keys of shape [outer, n, inner], to be sorted along n. Ties go by `positions`, where there are any.
template <class Key>
struct Network {
  template <class Move>
  Network moved(Move move) const {
    return {move(keys), positions ? std::optional(move(*positions)) : std::nullopt};
  }

  // Takes the lesser of each pair, or the greater where `wants_greater`.
  void keep(const Network& other, const std::optional<Tile<bool>>& wants_greater) {
    Tile<bool> takes = other.keys < keys;
    if (positions) takes |= (other.keys == keys) & (*other.positions < *positions);
    if (wants_greater) takes ^= *wants_greater;
    keys = where(takes, other.keys, keys);
    if (positions) positions = where(takes, *other.positions, *positions);
  }

  // Compares each element with the one whose coordinate differs in the bit `span`, or with `mirror` in that bit and all
  // below it.
  void exchange(std::int64_t span, bool mirror) {
    const Shape shape = keys.shape();
    const std::int64_t blocks = shape[1] / (2 * span);
    const Shape pairs =
        mirror ? Shape(shape[0], blocks, 2 * span, shape[2]) : Shape(shape[0], blocks, 2, span, shape[2]);
    keep(moved([&](const auto& x) { return reshape(flip(reshape(x, pairs), 2), shape); }),
         expand_dims((cast<std::int32_t>(arange(shape[1])) & span) != 0, 1));
  }

  void merge_from(std::int64_t span) {
    for (; span >= 1; span /= 2) exchange(span, false);
  }

  // Leaves the `count` least, in order. It sorts blocks of that many, and then halves the number of blocks:
  // the lesser of a block and of its reversed neighbour hold the least of both, as a bitonic sequence.
  void sort(std::int64_t count) {
    for (std::int64_t span = 1; span < count; span *= 2) {
      exchange(span, true);
      merge_from(span / 2);
    }
    while (keys.size(1) > count) {
      const Shape shape = keys.shape();
      const Shape pairs(shape[0], shape[1] / (2 * count), 2 * count, shape[2]), half(shape[0], shape[1] / 2, shape[2]);
      const Network second =
          moved([&](const auto& x) { return reshape(slice(flip(reshape(x, pairs), 2), axis(2), 0, count), half); });
      *this = moved([&](const auto& x) { return reshape(slice(reshape(x, pairs), axis(2), 0, count), half); });
      keep(second, std::nullopt);
      merge_from(count / 2);
    }
  }

  Tile<Key> keys;
  std::optional<Tile<std::int32_t>> positions;
};

template <class Key>
Network<Key> sort_keys(Tile<Key> keys, std::int64_t count, bool with_positions) {
  const Shape shape = keys.shape();
  const auto padded = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(shape[1])));
  if (padded > shape[1])
    keys = concat(keys, full<Key>({shape[0], padded - shape[1], shape[2]}, std::numeric_limits<Key>::max()), 1);
  Network<Key> network{keys, std::nullopt};
  if (with_positions)
    network.positions = broadcast_to(expand_dims(cast<std::int32_t>(arange(padded)), 1), keys.shape());
  network.sort(static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(count))));
  return network.moved([&](const auto& x) { return slice(x, axis(1), 0, count); });
}

// Maps values to signed keys whose ascending order is the order asked for, and back.
template <class Key>
struct Keys {
  static constexpr Key kMax = std::numeric_limits<Key>::max(), kMin = std::numeric_limits<Key>::min();
  using Float = std::conditional_t<sizeof(Key) == 8, double, float>;

  static Tile<Key> order_floats(const Tile<Key>& bits) { return bits ^ ((bits >> (8 * sizeof(Key) - 1)) & kMax); }
  Tile<Key> directed(const Tile<Key>& keys) const { return order == Order::descending ? ~keys : keys; }
  Key bias() const { return is_unsigned(type) && size_of(type) == sizeof(Key) ? kMin : 0; }

  Tile<Key> encode(const Variable& x, Location line) const {
    if (!is_float(type)) return directed(Tile<Key>(op::convert({&x, 0, element_of<Key>}, nullptr, line)) ^ bias());
    const Tile<Float> wide = op::convert({&x, 0, element_of<Float>}, nullptr, line);
    return where(isnan(wide), kMax, directed(order_floats(bitcast<Key>(wide))));
  }

  // Either way round, the greatest key decodes to a NaN.
  Handle decode(const Tile<Key>& keys, Location line) const {
    if (!is_float(type)) {
      const Tile<Key> values = directed(keys) ^ bias();
      return op::convert({&values, 0, {type}}, nullptr, line);
    }
    const Tile<Float> wide = bitcast<Float>(order_floats(directed(keys)));
    if (type != DType::f8e5m2) return op::convert({&wide, 0, {type}}, nullptr, line);
    // A conversion would saturate infinity. e5m2 is the high byte of an f16.
    return op::bitcast(as_is(cast<std::uint8_t>(bitcast<std::uint16_t>(cast<f16>(wide)) >> 8)), {type}, line);
  }

  DType type;
  Order order;
};

template <class Key>
Handle sort_as(const Input& x, int dim, std::int64_t count, Order order, Index* indices, Location line) {
  const Shape shape = x.tile->shape();
  tracer::Extents extents(shape.begin(), shape.end());
  const Shape rows(tracer::count_of(tracer::ExtentsRef(extents).take_front(dim)), extents[dim],
                   tracer::count_of(tracer::ExtentsRef(extents).drop_front(dim + 1)));
  extents[dim] = count;
  const Shape result(tracer::ExtentsRef(extents).vec());

  const Keys<Key> keys{x.element.dtype, order};
  const Network<Key> sorted = sort_keys(reshape(keys.encode(*x.tile, line), rows), count, indices != nullptr);
  if (sorted.positions) *indices = reshape(*sorted.positions, result);
  return keys.decode(reshape(sorted.keys, result), line);
}

}  // namespace

Handle build::sort(const Input& x, int axis, std::int64_t count, Order order, Index* indices, Location where) {
  const PinnedLine line(where);
  tracer::Site site(where);
  const tracer::ExtentsRef shape = tracer::shape_of(site.use(x));
  const int dim = site.check_axis(axis, shape);
  if (count < 1 || count > shape[dim])
    site.fail("cannot take the top {} along axis {} of shape {}\n  k can be 1 to {}", count, axis,
              tracer::describe(shape), shape[dim]);
  const auto sort = size_of(x.element.dtype) == 8 ? sort_as<std::int64_t> : sort_as<std::int32_t>;
  if (!is_float(x.element.dtype) || !autodiff::is_differentiating()) return sort(x, dim, count, order, indices, where);
  // No gradient flows through the bits of the keys.
  Index positions;
  sort(x, dim, count, order, &positions, where);
  if (indices != nullptr) *indices = positions;
  return op::gather(x, as_is(positions), dim, where);
}

}  // namespace tw::detail
