// Rounding to ggml's blocks of 32, which are the formats that its KV caches have.
#include <tilewright/kernels/ggml_formats.h>
#include <tilewright/kernels/weights.h>

#include "kernels/common/tiling.h"
#include "kernels/quantized/iq4_levels.h"

namespace tw::kernels {
namespace {

constexpr const char* kName = "quantize";
constexpr int kWeights = 32, kProgramBlocks = 16;

enum class Rule : uint8_t { symmetric, affine, table };

struct Encoding {
  Rule rule;
  int bits, bytes;
};

template <class Block>
std::pair<BlockFormat, Encoding> encoded(Rule rule, int bits) {
  return {format_of<Block>(), {rule, bits, sizeof(Block)}};
}

std::optional<Encoding> encoding_of(const BlockFormat& format) {
  using enum Rule;
  for (const auto& [known, encoding] :
       {encoded<BlockQ8_0>(symmetric, 8), encoded<BlockQ4_0>(symmetric, 4), encoded<BlockQ5_0>(symmetric, 5),
        encoded<BlockQ4_1>(affine, 4), encoded<BlockQ5_1>(affine, 5), encoded<BlockIQ4_NL>(table, 4)})
    if (known == format) return encoding;
  return {};
}

/// A block is a row of `levels`.
struct Rounded {
  Tile<int32_t> levels;
  /// The scale, and for an affine format the minimum.
  std::vector<Tile<float>> header;
};

Tile<float> inverse(const Tile<float>& scale) { return where(scale != 0, 1 / scale, 0); }

/// The first element of each row with the greatest magnitude.
Tile<float> extreme_of(const Tile<float>& x) { return gather(x, argmax(abs(x), axis(1), keep_dims), 1); }

/// The nearest entries of the table, and then the scale with the least error, weighted by the squares of `x`.
Rounded round_to_table(const Tile<float>& x) {
  auto scaled = x * inverse(extreme_of(x) / kIq4Levels[0]);
  auto levels = zeros<int32_t>(x.shape());
  auto entries = full<float>(x.shape(), kIq4Levels[0]);
  for (size_t i = 1; i < kIq4Levels.size(); ++i) {
    auto is_past = scaled >= 0.5F * static_cast<float>(kIq4Levels[i - 1] + kIq4Levels[i]);
    levels += cast<int32_t>(is_past);
    entries = where(is_past, kIq4Levels[i], entries);
  }
  auto weighted = x * x * entries;
  auto squares = sum(weighted * entries, axis(1), keep_dims);
  return {levels, {where(squares > 0, sum(weighted * x, axis(1), keep_dims) / squares, 0)}};
}

Rounded round_blocks(const Tile<float>& x, const Encoding& encoding) {
  const int top = (1 << encoding.bits) - 1, middle = (top + 1) / 2;
  if (encoding.rule == Rule::table) return round_to_table(x);
  if (encoding.rule == Rule::affine) {
    auto least = min(x, axis(1), keep_dims), scale = (max(x, axis(1), keep_dims) - least) / top;
    return {minimum(cast<int32_t>((x - least) * inverse(scale) + 0.5F), top), {scale, least}};
  }
  if (encoding.bits == 8) {
    // ggml breaks ties differently on each kind of CPU, and 16-bit inputs have many. This is its way on x86.
    auto peak = max(abs(x), axis(1), keep_dims);
    return {cast<int32_t>(x * where(peak > 0, 127 / peak, 0), Rounding::nearest), {peak / 127}};
  }
  auto scale = extreme_of(x) / -middle;
  return {minimum(cast<int32_t>(x * inverse(scale) + (static_cast<float>(middle) + 0.5F)), top), {scale}};
}

void quantize_kernel(View<uint8_t, 2> out, View<const void, 2> in, View<const void, 1> rows, Encoding encoding,
                     bool scatters) {
  auto first = program_id(1) * kProgramBlocks;
  const Index row = scatters ? rows.load<int64_t>({program_id(0)}) : program_id(0);
  device_assert(row < out.size(0), "quantize: row {} is outside {} rows", row, out.size(0));
  return_if(row < 0);
  auto x = in.load<float>({program_id(0), first * kWeights}, {kProgramBlocks * kWeights});
  const auto [levels, header] = round_blocks(reshape(x, {kProgramBlocks, kWeights}), encoding);

  const View<uint8_t, 2> blocks(out.data() + row * out.stride(0), {in.size(1) / kWeights, encoding.bytes},
                                {encoding.bytes * out.stride(1), out.stride(1)});
  int64_t written = 0;
  const auto append = [&](const auto& bytes) {
    blocks.store({first, written}, cast<uint8_t>(bytes));
    written += bytes.size(1);
  };
  for (const Tile<float>& number : header) append(bitcast<uint16_t>(cast<f16>(number)) >> arange(2) * 8);
  if (encoding.bits == 8) return append(levels);
  if (encoding.bits == 5) append(sum(reshape(levels >> 4, {kProgramBlocks, 4, 8}) << arange(8), axis(2)));
  append((slice(levels, axis(1), 0, 16) & 15) | slice(levels, axis(1), 16, 32) << 4);
}

}  // namespace

bool can_quantize(const BlockFormat& format) { return encoding_of(format).has_value(); }

void quantize(const Stream& stream, Matrix<uint8_t> out, const BlockFormat& format, Matrix<const void> in,
              const std::optional<Vector<const void>>& given_rows) {
  // A fused multiply-add would move some ties to another level than ggml's.
  static const Kernel kernel = chained_kernel(kName, quantize_kernel, {.fma = false});
  const std::optional<Encoding> encoding = encoding_of(format);
  if (!encoding) throw LaunchError("tw::kernels::quantize: the format must be Q8_0, Q4_0, Q4_1, Q5_0, Q5_1 or IQ4_NL");
  const Vector<const void> rows = given_rows.value_or(Vector<const int32_t>(nullptr, {0}));
  const auto [count, cols] = in.sizes();
  expect_floats(kName, {{"in", in.dtype()}});
  expect_indices(kName, "rows", rows.dtype());
  expect_setting(cols % kWeights == 0, kName, "in.size(1)", static_cast<double>(cols), "a multiple of 32");
  expect_sizes(kName, "out", out.sizes(), {given_rows ? out.size(0) : count, cols / kWeights * format.bytes});
  if (given_rows) expect_sizes(kName, "rows", rows.sizes(), {count});
  expect_no_overlap(kName, {{"out", out}}, {{"in", in}, {"rows", rows}});
  kernel.launch(stream, {count, ceil_div(cols, kProgramBlocks * kWeights)}, out, in, unspecialized(rows), *encoding,
                given_rows.has_value());
}

}  // namespace tw::kernels
