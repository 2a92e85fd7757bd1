#include <algorithm>
#include <bit>

#include "tools/tw/registry/add.h"

namespace tw::cli {
namespace {

using kernels::BlockQ4_0;
using kernels::BlockQ4_K;
using kernels::BlockQ8_0;

/// In the order of `kGgmlTypes`. `by_size` is the first whose blocks have the given size, so never `iq4_nl`.
enum class Format : uint8_t {
  by_size,
  q4_0,
  q4_1,
  q5_0,
  q5_1,
  q8_0,
  q2_k,
  q3_k,
  q4_k,
  q5_k,
  q6_k,
  iq4_nl,
  iq4_xs,
  mxfp4
};
constexpr std::array kGgmlTypes{2, 3, 6, 7, 8, 10, 11, 12, 13, 14, 20, 23, 39};

struct Storage {
  Format format = Format::by_size;
};

/// `bytes` is [rows, blocks, bytes of a block].
kernels::Weights weights_in(const TensorRef<const uint8_t, 3>& bytes, Format wanted) {
  for (int number = 0; const int type : kGgmlTypes) {
    const kernels::BlockFormat format = kernels::ggml_format(type).value_or(kernels::BlockFormat());
    const bool is_wanted = static_cast<Format>(++number) == wanted || wanted == Format::by_size;
    if (!is_wanted || format.bytes != bytes.size(2) || bytes.stride(2) != 1) continue;
    const auto stride = [&](int dim) { return bytes.size(dim) > 1 ? bytes.stride(dim) : format.bytes; };
    if (stride(0) % format.bytes == 0 && stride(1) % format.bytes == 0)
      return {format,
              bytes.data(),
              {1, bytes.size(0), bytes.size(1)},
              {0, bytes.size(0) > 1 ? stride(0) / format.bytes : 0, stride(1) / format.bytes}};
  }
  throw LaunchError("the last dimension of `w` has " + std::to_string(bytes.size(2)) +
                    " bytes, but must be one contiguous block of its format, and its other strides whole blocks");
}

template <class T>
void matvec(const Stream& stream, Vector<T> y, TensorRef<const uint8_t, 3> w, Vector<const T> x, const Storage& storage,
            const kernels::Config& config) {
  kernels::quantized_matvec(stream, y, weights_in(w, storage.format), x, config);
}

template <class T>
void matmul(const Stream& stream, Matrix<T> y, TensorRef<const uint8_t, 3> w, Matrix<const T> x, const Storage& storage,
            const kernels::Config& config) {
  kernels::quantized_matmul(stream, y, weights_in(w, storage.format), x, config);
}

/// The fields of LinearOptions that need no routing. The gate has the format of the weights.
template <class T>
struct Fused {
  std::optional<Vector<const float>> norm = {};
  float epsilon = 1e-5F;
  std::optional<DType> operands = {};
  std::optional<Vector<const float>> bias = {};
  std::optional<TensorRef<const uint8_t, 3>> gate = {};
  std::optional<kernels::Activation> activation = {};
  std::optional<Matrix<const T>> addend = {};
};

template <class T>
void linear(const Stream& stream, Matrix<T> y, TensorRef<const uint8_t, 3> w, Matrix<const T> x, const Storage& storage,
            const Fused<T>& fused, const kernels::Config& config) {
  kernels::LinearOptions options{.norm = fused.norm,
                                 .epsilon = fused.epsilon,
                                 .operands = fused.operands,
                                 .bias = fused.bias,
                                 .activation = fused.activation,
                                 .addend = fused.addend};
  if (fused.gate) options.gate = weights_in(*fused.gate, storage.format);
  kernels::linear(stream, y, weights_in(w, storage.format), x, options, config);
}

template <class T>
void dequantize(const Stream& stream, Matrix<T> out, TensorRef<const uint8_t, 3> w, const Storage& storage,
                const kernels::Config& config) {
  kernels::dequantize(stream, out, weights_in(w, storage.format), config);
}

template <class T>
void embedding(const Stream& stream, Matrix<T> out, TensorRef<const uint8_t, 3> table, Vector<const int32_t> tokens,
               const Storage& storage, const kernels::Config& config) {
  kernels::quantized_embedding(stream, out, weights_in(table, storage.format), tokens, config);
}

/// `out` is as the weights of the others.
void quantize(const Stream& stream, TensorRef<uint8_t, 3> out, Matrix<const void> x,
              const std::optional<Vector<const void>>& rows, const Storage& storage) {
  const kernels::BlockFormat format = weights_in(out, storage.format).format;
  if (out.size(1) > 1 && out.stride(1) != format.bytes) throw LaunchError("the blocks of `out` must be contiguous");
  kernels::quantize(stream, {out.data(), {out.size(0), out.size(1) * format.bytes}, {out.stride(0), 1}}, format, x,
                    rows);
}

/// Its value is `scaled - offset`.
struct Weight {
  double scaled, offset = 0;
};

Weight decode(const BlockQ8_0& block, int j) { return {double{block.scale} * block.values[j]}; }

Weight decode(const BlockQ4_0& block, int j) {
  return {double{block.scale} * (((block.nibbles[j % 16] >> (j / 16 * 4)) & 15) - 8)};
}

Weight decode(const BlockQ4_K& block, int j) {
  const int group = j / 32, q = (block.nibbles[group / 2 * 32 + j % 32] >> (group % 2 * 4)) & 15;
  // Bytes 0 to 3 hold the first four factors, and 4 to 7 the offsets. The last four groups have their low 4 bits in
  // the halves of bytes 8 to 11, and their high 2 bits at the top of those first bytes.
  const auto six_bits = [&](int half) {
    const int byte = block.factors_and_offsets[4 * half + group % 4];
    return group < 4 ? byte & 63 : ((block.factors_and_offsets[4 + group] >> (4 * half)) & 15) | (byte >> 6 << 4);
  };
  return {double{block.scale} * six_bits(0) * q, double{block.offset_scale} * six_bits(1)};
}

/// [n, blocks, bytes of a block], all random but for the exponents of the scales, which keep the weights moderate.
template <class Block>
Array random_weights(Problem& p, int64_t n, int64_t k) {
  constexpr int64_t kBytes = sizeof(Block), kScaleBytes = std::is_same_v<Block, BlockQ4_K> ? 4 : 2;
  if (k % Block::kWeights != 0)
    throw UsageError("in this format, k must be a multiple of " + std::to_string(Block::kWeights));
  const auto byte_at = [uniform = p.random()](int64_t i) {
    const auto byte = static_cast<int>((uniform(i) + 2) * 64);
    const bool has_exponent = i % kBytes < kScaleBytes && i % 2 == 1;
    return has_exponent ? (byte & 0x83) | 0x1c : byte;
  };
  const int64_t blocks = k / Block::kWeights;
  return p.matrix(n, blocks * kBytes, DType::u8, byte_at).reshaped({n, blocks, kBytes});
}

template <class Block>
std::vector<Weight> decode_row(const Array& w, int64_t row) {
  const Table stored = w.initial({row});
  std::vector<Weight> weights;
  for (size_t first = 0; first < stored.values.size(); first += sizeof(Block)) {
    std::array<uint8_t, sizeof(Block)> bytes{};
    std::copy_n(&stored.values[first], sizeof(Block), bytes.begin());
    for (int j = 0; j < Block::kWeights; ++j) weights.push_back(decode(std::bit_cast<Block>(bytes), j));
  }
  return weights;
}

/// Random weights in the format of the settings.
struct Stored {
  Stored(Problem& p, int64_t n, int64_t k)
      : Stored(p.choice("format") == "q4_0"   ? of<BlockQ4_0>(p, n, k)
               : p.choice("format") == "q4_k" ? of<BlockQ4_K>(p, n, k)
                                              : of<BlockQ8_0>(p, n, k)) {}

  std::vector<Weight> row(int64_t number) const { return decode(bytes, number); }

  Array bytes;
  std::vector<Weight> (*decode)(const Array&, int64_t);

 private:
  Stored(Array bytes, decltype(decode) decode) : bytes(std::move(bytes)), decode(decode) {}

  template <class Block>
  static Stored of(Problem& p, int64_t n, int64_t k) {
    return {random_weights<Block>(p, n, k), decode_row<Block>};
  }
};

/// `x` times the transposed weights, each of which is first rounded to `weight_type`. A matvec may change each element
/// of `x` by `x_error`.
Expected times_weights(const Table& x, const Stored& w, DType weight_type, double x_error) {
  Expected y{{x.rows, w.bytes.rows}};
  const double error = 32 * kF32Error + sum_error(x.cols);
  for (int64_t col = 0; col < w.bytes.rows; ++col)
    for (int64_t k = 0; const auto [scaled, offset] : w.row(col)) {
      const double weight = round_to(weight_type, static_cast<float>(scaled - offset));
      for (int64_t row = 0; row < x.rows; ++row) {
        y.exact(row, col) += weight * x(row, k);
        y.slack(row, col) +=
            error * (std::abs(scaled) + std::abs(offset)) * std::abs(x(row, k)) + x_error * std::abs(weight);
      }
      ++k;
    }
  return y;
}

void multiply(Problem& p, const Array& y, const Array& x, const std::optional<Array>& addend = {}) {
  const Stored w(p, y.cols, x.cols);
  // Only the tensor cores need the weights in the type of x, and a row or two do not use them unless told to.
  const kernels::Config& config = p.config();
  const bool is_told = config.tile_rows > 0 && (x.rows > 1 || config.batch_invariant);
  const bool is_matvec =
      is_told ? config.tile_rows <= 4 : !config.batch_invariant && (x.rows == 1 || (x.rows == 2 && !config.tma));
  const DType weight_type = is_matvec ? DType::f32 : x.dtype;
  // Half the last of 15 bits, for elements of up to 2.
  const double x_error = is_matvec && x.rows > 1 && x.dtype != DType::f32 ? 0x1p-13 : 0;
  p.pass({y, w.bytes, x}, addend ? Keywords{{"addend", *addend}} : Keywords());
  p.expect_rows(y, y.cols * x.cols, [=](const Rows& rows) {
    Expected expected = times_weights(x.initial(rows), w, weight_type, x_error);
    const Table terms = addend ? addend->initial(rows) : Table();
    for (size_t i = 0; i < terms.values.size(); ++i) {
      expected.exact.values[i] += terms.values[i];
      expected.slack.values[i] += kF32Error * std::abs(expected.exact.values[i]);
    }
    return expected;
  });
}

/// Row `i` of `out` is row `row_of(i)` of the weights.
void expect_weights(Problem& p, const Array& out, const Stored& w, const std::function<int64_t(int64_t)>& row_of) {
  p.expect_rows(out, out.cols, [=](const Rows& rows) {
    Expected expected{{std::ssize(rows), out.cols}};
    for (int64_t i = 0; const int64_t row : rows)
      for (const auto [scaled, offset] : w.row(row_of(row)))
        expected.exact.values[i++] = static_cast<float>(scaled - offset);
    return expected;
  });
}

void dequantize_problem(Problem& p) {
  const Array out = p.matrix(p.size("n"), p.size("k"));
  const Stored w(p, out.rows, out.cols);
  p.pass({out, w.bytes});
  expect_weights(p, out, w, [](int64_t row) { return row; });
}

/// Into Q8_0. The elements are a quarter of some levels, and the first of each block has the greatest.
void quantize_problem(Problem& p) {
  constexpr int64_t kWeights = BlockQ8_0::kWeights, kBytes = sizeof(BlockQ8_0);
  const int64_t n = p.size("n"), k = p.size("k"), blocks = k / kWeights;
  const auto level = [](int64_t i) { return i % kWeights == 0 ? 127 : i * 37 % 255 - 127; };
  const Array x = p.matrix(n, k, p.dtype(), [=](int64_t i) { return static_cast<double>(level(i)) / 4; });
  const Array out = p.matrix(n, blocks * kBytes, DType::u8, [](int64_t) { return 0x80; });
  p.pass({out.reshaped({n, blocks, kBytes}), x});
  p.expect(out, [=] {
    return tabulate(n, out.cols, [&](int64_t row, int64_t col) {
      const int64_t byte = col % kBytes, first = row * k + col / kBytes * kWeights;
      return Bounded{static_cast<double>((byte < 2 ? f16(0.25F).bits() >> 8 * byte : level(first + byte - 2)) & 0xFF)};
    });
  });
}

void embedding_problem(Problem& p) {
  const Array tokens = p.indices(p.size("tokens"), "n"), out = p.matrix(tokens.cols, p.size("k"));
  const double written = p.bytes;
  const Stored table(p, p.size("n"), out.cols);
  p.bytes = written + static_cast<double>(out.rows * table.bytes.cols);
  p.pass({out, table.bytes, tokens});
  expect_weights(p, out, table, [=](int64_t row) { return static_cast<int64_t>(tokens.initial()(0, row)); });
}

void linear_problem(Problem& p) {
  const Array x = p.matrix(p.size("m"), p.size("k")), y = p.matrix(x.rows, p.size("n"));
  p.flops = 2 * static_cast<double>(y.rows * y.cols) * static_cast<double>(x.cols);
  multiply(p, y, x, p.matrix(y.rows, y.cols));
}

void quantized_matvec_problem(Problem& p) {
  const Array x = p.vector(p.size("k")), y = p.vector(p.size("n"));
  multiply(p, y, x);
}

void quantized_matmul_problem(Problem& p) {
  const Array x = p.matrix(p.size("m"), p.size("k")), y = p.matrix(x.rows, p.size("n"));
  p.flops = 2 * static_cast<double>(y.rows * y.cols) * static_cast<double>(x.cols);
  multiply(p, y, x);
}

}  // namespace

void add_quantized(Registry& all) {
  const std::string settings = "n=256 k=1024 dtype=bf16|f16|f32 format=q4_0|q4_k|q8_0";
  add(all,
      {"quantized_matvec(y, w, x)", "y = w @ x. w is [rows, blocks, bytes of a block], in one of ggml's formats.",
       settings, quantized_matvec_problem},
      TW_FLOATS(matvec<T>));
  add(all,
      {"quantized_matmul(y, w, x)", "quantized_matvec for each row of x and of y.", "m=16 " + settings,
       quantized_matmul_problem},
      TW_FLOATS(matmul<T>));
  add(all,
      {"linear(y, w, x)", "quantized_matmul with a fused RMS norm, bias, gate and addend, each optional.",
       "m=16 " + settings, linear_problem},
      TW_FLOATS(linear<T>));
  add(all, {"dequantize(out, w)", "The weights in blocks, as numbers.", settings, dequantize_problem},
      TW_FLOATS(dequantize<T>));
  add(all,
      {"quantize(out, x, rows=None)", "Rounds x to blocks of 32, as ggml does for its KV caches.",
       "n=256 k=1024 dtype=bf16|f16|f32", quantize_problem},
      &quantize);
  add(all,
      {"quantized_embedding(out, table, tokens)", "out[i] = table[tokens[i]], for a table in blocks.",
       "tokens=16 " + settings, embedding_problem},
      TW_FLOATS(embedding<T>));
}

}  // namespace tw::cli
