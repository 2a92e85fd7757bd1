#include "tools/tw/registry/problem.h"

#include <fmt/ranges.h>
#include <tilewright/python/reflection.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <numeric>

namespace tw::cli {
namespace {

/// Calls `visit(T())` for the C++ type of `dtype`.
template <class Visit>
void with_type(DType dtype, const Visit& visit) {
  switch (dtype) {
    case DType::boolean:
      return visit(bool());
    case DType::i8:
      return visit(int8_t());
    case DType::u8:
      return visit(uint8_t());
    case DType::i32:
      return visit(int32_t());
    case DType::i64:
      return visit(int64_t());
    case DType::f8e4m3:
      return visit(f8e4m3());
    case DType::f16:
      return visit(f16());
    case DType::bf16:
      return visit(bf16());
    case DType::f32:
      return visit(float());
    case DType::f64:
      return visit(double());
    default:
      throw std::logic_error(fmt::format("a problem has no arrays of {}", name_of(dtype)));
  }
}

/// The output function of SplitMix64.
uint64_t mix(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

void add_keyword(Arguments& arguments, const std::string& name, int value) {
  if (value != 0) arguments.keywords.emplace_back(name, value);
}

void add_keyword(Arguments& arguments, const std::string& name, std::optional<bool> value) {
  if (value) arguments.keywords.emplace_back(name, *value);
}

}  // namespace

Rows rows_from(int64_t first, int64_t count) {
  Rows rows(count);
  std::iota(rows.begin(), rows.end(), first);
  return rows;
}

int64_t product_of(std::initializer_list<int64_t> sizes) {
  int64_t product = 1;
  for (const int64_t size : sizes)
    if (__builtin_mul_overflow(product, size, &product) || product > kMostElements)
      throw UsageError(
          fmt::format("these sizes call for {} elements, but the most is {}", fmt::join(sizes, " x "), kMostElements));
  return product;
}

Expected tabulate(int64_t rows, int64_t cols, const std::function<Bounded(int64_t, int64_t)>& element) {
  Expected out{{rows, cols}};
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t col = 0; col < cols; ++col) {
      const auto [exact, slack] = element(row, col);
      out.exact(row, col) = exact;
      out.slack(row, col) = slack;
    }
  return out;
}

Array Array::reshaped(const std::vector<int64_t>& shape) const {
  Array array = *this;
  array.sizes = shape;
  array.strides.assign(shape.size(), 1);
  for (size_t d = shape.size() - 1; d > 0; --d) array.strides[d - 1] = product_of({array.strides[d], shape[d]});
  return array;
}

Array Array::transposed(int a, int b) const {
  Array array = *this;
  std::swap(array.sizes.at(a), array.sizes.at(b));
  std::swap(array.strides.at(a), array.strides.at(b));
  return array;
}

Table Array::initial(const Rows& which) const {
  Table table{std::ssize(which), cols};
  with_type(dtype, [&]<class T>(T) {
    for (int64_t row = 0; row < table.rows; ++row)
      for (int64_t col = 0; col < cols; ++col)
        table(row, col) = static_cast<double>(static_cast<T>(generator_(which[row] * cols + col)));
  });
  return table;
}

Table Array::download(const Rows& which) const {
  const std::vector<std::byte> bytes = buffer_.download();
  Table table{std::ssize(which), cols};
  with_type(dtype, [&]<class T>(T value) {
    for (int64_t row = 0; row < table.rows; ++row)
      for (int64_t col = 0; col < cols; ++col) {
        std::memcpy(&value, &bytes[(which[row] * cols + col) * sizeof(T)], sizeof(T));
        table(row, col) = static_cast<double>(value);
      }
  });
  return table;
}

const std::string& Problem::choice(std::string_view setting) const {
  const auto found = std::ranges::find(settings_.problem, setting, &Setting::name);
  if (found == settings_.problem.end()) throw std::logic_error(fmt::format("the entry has no setting '{}'", setting));
  return found->value;
}

int64_t Problem::size(std::string_view setting, int64_t least, int64_t most) const {
  const int64_t value = std::stoll(choice(setting));
  if (value >= least && value <= most) return value;
  throw UsageError(fmt::format("{} must be a whole number from {} to {}, not '{}'", setting, least, most, value));
}

double Problem::real(std::string_view setting) const {
  const std::string_view text = choice(setting);
  double value = 0;
  std::from_chars(text.begin(), text.end(), value);
  return value;
}

DType Problem::dtype(std::string_view setting) const {
  for (const DType type : {DType::i8, DType::f8e4m3, DType::f16, DType::bf16})
    if (choice(setting) == name_of(type)) return type;
  return DType::f32;  // which also holds tf32
}

Generator Problem::random() {
  return [start = mix(++seed_)](int64_t index) {
    return static_cast<double>(mix(start + static_cast<uint64_t>(index) * 0x9e3779b97f4a7c15) >> 40) * 0x1p-22 - 2;
  };
}

Array Problem::matrix(int64_t rows, int64_t cols, std::optional<DType> type) {
  if (!type) type = dtype();
  const Generator uniform = random();
  if (type == DType::boolean) return matrix(rows, cols, *type, [=](int64_t i) { return uniform(i) > 0 ? 1 : 0; });
  if (size_of(*type) == 1) return matrix(rows, cols, *type, [=](int64_t i) { return std::round(2 * uniform(i)); });
  return matrix(rows, cols, *type, uniform);
}

Array Problem::matrix(int64_t rows, int64_t cols, DType type, Generator generator) {
  const int64_t count = product_of({rows, cols});
  bytes += static_cast<double>(count * size_of(type));
  Array array;
  array.dtype = type;
  array.rows = rows;
  array.cols = cols;
  array.generator_ = std::move(generator);
  if (!device_) {
    array.data = std::bit_cast<void*>(last_address_ += uint64_t{1} << 44);
    return array.reshaped({rows, cols});
  }
  array.buffer_ = buffers_.emplace_back(device_->allocate<std::byte>(count * size_of(type)));
  array.data = array.buffer_.data();
  std::vector<std::byte> contents(array.buffer_.size());
  with_type(type, [&]<class T>(T) {
    for (int64_t i = 0; i < count; ++i) {
      const auto value = static_cast<T>(array.generator_(i));
      std::memcpy(&contents[i * sizeof(T)], &value, sizeof(T));
    }
  });
  array.buffer_.upload(contents);
  return array.reshaped({rows, cols});
}

Array Problem::indices(int64_t count, std::string_view limit) {
  const auto end = static_cast<double>(size(limit, count > 0 ? 1 : 0, INT32_MAX));
  return vector(count, DType::i32, [end, uniform = random()](int64_t i) { return (uniform(i) + 2) / 4 * end; });
}

void Problem::pass(std::vector<Value> positional, Keywords keywords) {
  arguments_ = {std::move(positional), std::move(keywords)};
  const std::string* name = detail::python::field_names<kernels::Config>().data();
  std::apply([&](const auto&... field) { (add_keyword(arguments_, *name++, field), ...); },
             detail::python::tie_fields(settings_.config));
}

void Problem::expect(const Array& out, std::function<Expected()> reference) {
  expect_rows(out, [count = out.rows] { return rows_from(0, count); }, [=](const Rows&) { return reference(); });
}

void Problem::expect_rows(const Array& out, std::function<Rows()> choose,
                          std::function<Expected(const Rows&)> reference) {
  checks_.emplace_back([=] {
    const Rows rows = choose();
    const Table actual = out.download(rows);
    return compare(actual, reference(rows), out.dtype);
  });
}

void Problem::expect_rows(const Array& out, int64_t cost, std::function<Expected(const Rows&)> reference) {
  const auto spread = [all = out.rows, cost] {
    Rows rows(std::min(all, std::max<int64_t>(kMostMultiplications / std::max<int64_t>(cost, 1), 64)));
    for (int64_t i = 1; i < std::ssize(rows); ++i) rows[i] = i * (all - 1) / (std::ssize(rows) - 1);
    return rows;
  };
  expect_rows(out, spread, std::move(reference));
}

Comparison Problem::check() const {
  Comparison all;
  for (size_t i = 0; i < checks_.size(); ++i) {
    const Comparison one = checks_[i]();
    if (all.wrong == 0 && one.wrong != 0)
      all.first_wrong = (checks_.size() > 1 ? fmt::format("in output {}, ", i + 1) : "") + one.first_wrong;
    all.checked += one.checked;
    all.wrong += one.wrong;
    all.largest_error = std::max(all.largest_error, one.largest_error);
  }
  return all;
}

}  // namespace tw::cli
