#include <tilewright/kernels/linear_with.h>

#include "test/kernels/operand.h"
#include "test/kernels/quantized/ggml_blocks.h"

namespace tw::test {
namespace {

using kernels::Activation;
using kernels::Weights;

/// A user's format, whose levels are no integers: two bits for each weight, which pick from a table.
struct BlockOfTwoBits {
  static constexpr int kWeights = 16;
  static constexpr std::array kTable{-1.3F, -0.2F, 0.4F, 1.7F};

  static std::vector<kernels::WeightGroup> decode(const kernels::BlockReader& block, const Index&) {
    kernels::WeightGroup group{0, block.half(4)};
    for (int i = 0; i < kWeights; ++i) {
      auto code = block.integer(0, 4) >> 2 * i & 3;
      group.values.push_back(where(code < 2, where(code == 0, Tile<float>(kTable[0]), kTable[1]),
                                   where(code == 2, Tile<float>(kTable[2]), kTable[3])));
    }
    return {group};
  }

  uint8_t codes[4];
  f16 scale;
};

Blocks two_bit_blocks() {
  Blocks blocks{kernels::format_of<BlockOfTwoBits>()};
  std::mt19937 random(1);
  for (int number = 1; number <= 20; ++number) {
    BlockOfTwoBits block{.scale = f16(number * 0.01)};
    std::ranges::generate(block.codes, std::ref(random));
    std::ranges::copy(std::bit_cast<std::array<uint8_t, sizeof block>>(block), std::back_inserter(blocks.bytes));
    for (int i = 0; i < BlockOfTwoBits::kWeights; ++i)
      blocks.weights.push_back(BlockOfTwoBits::kTable[block.codes[i / 4] >> i % 4 * 2 & 3] * float{block.scale});
  }
  return blocks;
}

template <class T>
Blocks plain_blocks() {
  Blocks blocks{kernels::format_of<T>()};
  for (const double value : random_table(1, 300).values) {
    const T element(value / 3);
    std::ranges::copy(std::bit_cast<std::array<uint8_t, sizeof(T)>>(element), std::back_inserter(blocks.bytes));
    blocks.weights.push_back(element);
  }
  return blocks;
}

/// A matrix of blocks that are picked at random. It ends where its buffer does, so that reading past it is caught.
struct Picked {
  /// It starts `first` bytes into its buffer.
  Picked(const Blocks& from, int64_t rows, int64_t cols, int first = 0, unsigned seed = 1)
      : format(from.format), first(first), bytes(first), weights{rows, cols, {}} {
    std::mt19937 random(seed);
    for (int64_t i = 0; i < rows * cols / format.weights; ++i) {
      const auto block = static_cast<int64_t>(random() % (from.bytes.size() / format.bytes));
      std::copy_n(&from.bytes[block * format.bytes], format.bytes, std::back_inserter(bytes));
      std::copy_n(&from.weights[block * format.weights], format.weights, std::back_inserter(weights.values));
    }
  }

  Weights in(const Buffer<uint8_t>& buffer, int64_t experts = 1) const {
    const int64_t rows = weights.rows / experts, blocks = weights.cols / format.weights;
    return {format, buffer.data() + first, {experts, rows, blocks}, {rows * blocks, blocks, 1}};
  }

  kernels::BlockFormat format;
  int first;
  std::vector<uint8_t> bytes;
  Table weights;
};

/// Each row has a root mean square of `size_of_row`, and divided by that is exact in every type.
double size_of_row(int64_t row) { return 1 + 0.25 * static_cast<double>(row % 7); }
Table rows_to_normalize(int64_t rows, int64_t cols) {
  constexpr std::array kPattern{0.5, -0.5, 1.5, -1.5, 0.0, 1.0, -1.0, 1.0};
  Table x{rows, cols};
  std::mt19937 random(3);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t col = 0; col < cols; ++col) x(row, col) = kPattern[col % 8] * size_of_row(row);
    std::shuffle(&x(row, 0), &x(row, 0) + cols, random);
  }
  return x;
}

struct Routed {
  std::vector<int32_t> starts, a_rows, c_rows;
};

struct Case {
  int64_t m, n, k;
  /// What the weights are rounded to: f32 for a matvec.
  DType rounding = DType::f32;
  bool norm = false, bias = false, gate = false, addend = false, scales = false;
  std::optional<Routed> routed = {};
  int first_byte = 0;
  double x_scale = 1;
  kernels::Config config = {};
};

struct Sum {
  double value = 0, slack = 0;
};

/// Has a column for each weight of a row.
template <class X, class Y = X>
void check(const Blocks& blocks, const Case& it) {
  CAPTURE(blocks.format.bytes, it.m, it.n, it.k, it.rounding, it.norm, it.gate, it.first_byte, it.x_scale);
  const int64_t experts = it.routed ? std::ssize(it.routed->starts) - 1 : 1;
  const int64_t slots = it.routed ? std::ssize(it.routed->a_rows) : it.m;
  const Picked w(blocks, experts * it.n, it.k, it.first_byte), gate(blocks, experts * it.n, it.k, 0, 2);
  const Table x = it.norm ? rows_to_normalize(it.m, it.k) : random_table(it.m, it.k);
  Table gains = random_table(1, it.k, 4);
  for (double& gain : gains.values) gain = std::round(gain * 4) / 8;
  const Table bias = random_table(1, experts * it.n, 5), scales = random_table(experts, it.n, 6);
  const Table addend = random_table(slots, it.n, 7), row_weights = random_table(1, slots, 8);

  const bool rounds_scales = it.rounding == DType::f16 && !std::is_same_v<X, f16>;
  const auto product = [&](const Table& weights, int64_t row, int64_t output) {
    Sum sum;
    for (int64_t k = 0; k < it.k && row >= 0; ++k) {
      const double input = it.norm ? x(row, k) / size_of_row(row) * gains(0, k) : x(row, k) * it.x_scale;
      const double term =
          cli::round_to(it.rounding, weights(output, k)) * input * (it.scales ? scales.values[output] : 1);
      sum.value += term;
      sum.slack += (rounds_scales ? 0x1p-11 : 2e-6) * std::abs(term);
    }
    return sum;
  };
  // Rows that no slot writes keep what they had.
  cli::Expected expected{addend};
  for (int64_t expert = 0; expert < experts; ++expert)
    for (int64_t slot = it.routed ? it.routed->starts[expert] : 0;
         slot < (it.routed ? it.routed->starts[expert + 1] : slots); ++slot)
      for (int64_t col = 0; col < it.n; ++col) {
        const int64_t from = it.routed ? it.routed->a_rows[slot] : slot,
                      to = it.routed ? it.routed->c_rows[slot] : slot;
        if (to < 0) continue;
        Sum sum = product(w.weights, from, expert * it.n + col);
        if (it.bias) sum.value += bias(0, expert * it.n + col);
        if (it.gate) {
          const Sum by = product(gate.weights, from, expert * it.n + col);
          const double silu = by.value / (1 + std::exp(-by.value));
          const double coarseness = dtype_of<Y> == DType::bf16 && !it.addend ? 2e-4 : 1e-5;
          sum = {sum.value * silu, sum.slack * std::abs(silu) + 1e-30 +
                                       std::abs(sum.value) * (1.1 * by.slack + coarseness * std::abs(silu))};
        }
        const double weight = it.routed ? row_weights(0, to) : 1;
        expected.exact(to, col) = sum.value * weight + (it.addend ? addend(to, col) : 0);
        expected.slack(to, col) = sum.slack * std::abs(weight) + 2 * cli::kF32Error * std::abs(expected.exact(to, col));
      }

  on_each_device([&](Device device) {
    const auto w_bytes = device.upload(w.bytes), gate_bytes = device.upload(gate.bytes);
    const Operand<X> in(device, scaled(x, it.x_scale)), own_bias(device, bias);
    const Operand<Y> out(device, addend);
    const Operand<float> own_gains(device, gains), own_scales(device, scales), own_weights(device, row_weights);
    const auto with_scales = [&](const Weights& all) { return it.scales ? all.scaled(own_scales.matrix()) : all; };
    kernels::LinearOptions options{.epsilon = 0};
    if (it.rounding != DType::f32 && it.rounding != dtype_of<X>) options.operands = it.rounding;
    if (it.norm) options.norm = own_gains.vector();
    if (it.bias) options.bias = own_bias.vector();
    if (it.gate) options.gate = with_scales(gate.in(gate_bytes, experts));
    if (it.addend) options.addend = out.matrix();
    const auto upload = [&](const std::vector<int32_t>& values) { return device.upload(values).view(values.size()); };
    if (it.routed)
      options.routing = {upload(it.routed->starts), upload(it.routed->a_rows), upload(it.routed->c_rows),
                         own_weights.vector()};
    kernels::linear(device, out.matrix(), with_scales(w.in(w_bytes, experts)), in.matrix(), options, it.config);
    out.expect(expected);
  });
}

const Blocks& blocks_of(int type) { return ggml_blocks().at(type); }

/// Turns each pair of columns, and keeps a running count of how often it saw each element.
Tile<float> turn_and_count(const View<int32_t, 2>& counts, const Tile<float>& tile, const kernels::Corner& at) {
  counts.store({at.row, at.col}, counts.load({at.row, at.col}, tile.shape()) + 1);
  auto [even, odd] = split(reshape(tile, {tile.size(0), tile.size(1) / 2, 2}));
  return interleave(-odd, even);
}

}  // namespace

TEST_CASE("each of ggml's formats has the weights that the gguf package reads") {
  REQUIRE(ggml_blocks().size() == 13);
  for (const auto& [type, blocks] : ggml_blocks()) {
    CAPTURE(type);
    REQUIRE(blocks.bytes.size() / blocks.format.bytes == blocks.weights.size() / blocks.format.weights);
    on_each_device([&blocks = blocks](Device device) {
      const auto stored = device.upload(blocks.bytes);
      const auto out = device.allocate<float>(blocks.weights.size());
      kernels::dequantize(device, out.view(2, out.size() / 2),
                          {blocks.format, stored.data(), 2, std::ssize(blocks.weights) / 2});
      CHECK(out.download() == blocks.weights);
    });
  }
  CHECK(!kernels::ggml_format(16));
}

TEST_CASE("each format gets the matvec") {
  for (const auto& [type, blocks] : ggml_blocks()) check<float>(blocks, {1, 37, 2048});
}

TEST_CASE("each format gets the matmul") {
  for (const auto& [type, blocks] : ggml_blocks()) check<bf16, float>(blocks, {5, 37, 2048, DType::bf16});
}

TEST_CASE("each format gets the matmul in f16, whatever the size of x") {
  for (double x_scale = 0x1p-90; const auto& [type, blocks] : ggml_blocks())
    check<float>(blocks, {.m = 5, .n = 20, .k = 512, .rounding = DType::f16, .x_scale = x_scale *= 0x1p14});
  check<bf16>(blocks_of(kQ4_K), {.m = 5, .n = 3, .k = 16640, .rounding = DType::f16, .norm = true, .gate = true});
  check<float>(blocks_of(kQ6_K), {.m = 2, .n = 20, .k = 512, .rounding = DType::f16, .norm = true});
}

TEST_CASE("a user's format gets every product") {
  const Blocks blocks = two_bit_blocks();
  check<float>(blocks, {1, 9, 160});
  check<f16>(blocks, {.m = 1, .n = 9, .k = 48, .norm = true});
  check<f16>(blocks, {9, 20, 384, DType::f16});
}

TEST_CASE("blocks may lie at any address, and rows end anywhere") {
  check<bf16>(blocks_of(kMxfp4), {.m = 2, .n = 5, .k = 96, .first_byte = 1});
  check<float>(blocks_of(kQ6_K), {.m = 1, .n = 5, .k = 768});
  check<f16>(blocks_of(kQ3_K), {.m = 6, .n = 5, .k = 256, .rounding = DType::f16, .gate = true});
  check<bf16>(blocks_of(kQ8_0), {.m = 6, .n = 5, .k = 576, .rounding = DType::bf16, .first_byte = 4});
  check<bf16>(blocks_of(kQ5_1), {.m = 1, .n = 70, .k = 96, .first_byte = 4, .config = {.tile_cols = 64}});
}

TEST_CASE("the matvec takes a norm, a bias, a gate and an addend") {
  check<float>(blocks_of(kQ4_K), {.m = 1, .n = 50, .k = 4096, .norm = true, .gate = true, .config = {.tile_cols = 24}});
  check<bf16>(blocks_of(kQ4_0), {.m = 2, .n = 11, .k = 4608, .norm = true, .bias = true, .addend = true});
  check<bf16, float>(plain_blocks<bf16>(), {.m = 3, .n = 11, .k = 1000, .norm = true, .bias = true, .gate = true});
  check<f16>(plain_blocks<f8e4m3>(), {.m = 1, .n = 7, .k = 5000, .addend = true, .scales = true});
}

TEST_CASE("the matmul takes them too, however K is split") {
  const Case all{
      .m = 9, .n = 50, .k = 1024, .rounding = DType::bf16, .norm = true, .bias = true, .gate = true, .addend = true};
  for (const int splits : {1, 3}) {
    Case it = all;
    it.config.splits = splits;
    check<float>(blocks_of(kQ4_K), it);
  }
  check<bf16>(plain_blocks<bf16>(), all);
  check<bf16>(blocks_of(kQ6_K), {.m = 140, .n = 70, .k = 512, .rounding = DType::bf16, .gate = true});
  check<f16>(plain_blocks<f16>(), {.m = 140, .n = 70, .k = 72, .rounding = DType::f16, .addend = true});
  check<f16>(blocks_of(kQ8_0), {.m = 5, .n = 3, .k = 8320, .rounding = DType::f16, .norm = true});
  check<float>(plain_blocks<bf16>(), {.m = 5, .n = 9, .k = 40, .bias = true});
}

TEST_CASE("a fused norm takes rows whose squares overflow or vanish") {
  for (const double x_scale : {0x1p-90, 0x1p90}) {
    check<float>(blocks_of(kQ4_0), {.m = 1, .n = 3, .k = 128, .norm = true, .x_scale = x_scale});
    check<bf16>(plain_blocks<bf16>(), {.m = 2, .n = 3, .k = 128, .norm = true, .x_scale = x_scale});
    check<bf16>(blocks_of(kQ4_0),
                {.m = 5, .n = 3, .k = 128, .rounding = DType::bf16, .norm = true, .x_scale = x_scale});
  }
}

TEST_CASE("experts may be quantised, or fp8") {
  // The first and the last slot have no expert.
  const Routed few{{1, 1, 3, 3, 4, 5, 5}, {0, 1, -1, 0, 1, 0}, {0, 5, 2, -1, 1, 3}};
  Routed many{{0, 19, 19, 40}};
  for (int slot = 0; slot < 41; ++slot) {
    many.a_rows.push_back(slot * 5 % 12 - 1);
    many.c_rows.push_back(slot == 7 ? -1 : slot * 3 % 41);
  }
  check<float>(blocks_of(kMxfp4), {.m = 2, .n = 9, .k = 512, .norm = true, .bias = true, .gate = true, .routed = few});
  check<bf16>(plain_blocks<f8e4m3>(), {.m = 2, .n = 9, .k = 64, .scales = true, .routed = few});
  check<float>(blocks_of(kQ4_0), {.m = 11, .n = 9, .k = 64, .rounding = DType::f16, .routed = many});
  check<bf16>(blocks_of(kQ4_K),
              {.m = 11, .n = 40, .k = 512, .rounding = DType::bf16, .bias = true, .gate = true, .routed = many});
  check<bf16>(plain_blocks<f8e4m3>(),
              {.m = 11, .n = 40, .k = 144, .rounding = DType::bf16, .gate = true, .scales = true, .routed = many});
}

TEST_CASE("a user's epilogue sees each element once, in pairs") {
  const Picked w(blocks_of(kQ8_0), 22, 1024);
  for (const auto& [m, splits] : {std::pair{1, 0}, {6, 1}, {6, 2}})
    on_each_device([&, m = m, splits = splits](Device device) {
      const auto stored = device.upload(w.bytes);
      const Operand<f16> x(device, random_table(m, 1024));
      const auto plain = device.allocate<float>(m * 22), turned = device.allocate<float>(m * 22);
      const auto counts = device.allocate<int32_t>(m * 22);
      kernels::linear(device, plain.view(m, 22), w.in(stored), x.matrix(), {}, {.splits = splits});
      kernels::linear_with(device, turned.view(m, 22), w.in(stored), x.matrix(),
                           tw::bind(turn_and_count, counts.view(m, 22)), {}, {.splits = splits});
      std::vector<float> expected = plain.download();
      for (size_t i = 0; i < expected.size(); i += 2) expected[i] = -std::exchange(expected[i + 1], expected[i]);
      CHECK_THAT(turned.download(), Catch::Approx(expected).margin(1e-4));
      CHECK(counts.download() == std::vector<int32_t>(counts.size(), 1));
    });
}

TEST_CASE("with batch_invariant, a row of linear does not depend on the others") {
  const Picked w(blocks_of(kQ4_K), 9, 1024);
  on_each_device([&](Device device) {
    const auto stored = device.upload(w.bytes);
    const Operand<bf16> x(device, random_table(70, 1024));
    const auto last_row = [&](int64_t rows) {
      const auto y = device.allocate<float>(rows * 9);
      kernels::linear(device, y.view(rows, 9), w.in(stored), x.matrix().narrow(0, 70 - rows, rows),
                      {.norm = x.vector()}, {.batch_invariant = true});
      return y.narrow((rows - 1) * 9, 9).download();
    };
    CHECK(last_row(1) == last_row(70));
  });
}

TEST_CASE("quantized_embedding looks up rows of any format") {
  for (const Blocks& blocks : {blocks_of(kQ6_K), plain_blocks<bf16>()}) {
    const Picked table(blocks, 5, 2304);
    const std::vector<int32_t> tokens{4, 0, 4};
    cli::Expected expected{{3, table.weights.cols}};
    for (int64_t row = 0; row < 3; ++row)
      for (int64_t col = 0; col < table.weights.cols; ++col) expected.exact(row, col) = table.weights(tokens[row], col);
    on_each_device([&](Device device) {
      const auto stored = device.upload(table.bytes);
      const Operand<f16> out(device, 3, table.weights.cols, Layout::padded);
      kernels::quantized_embedding(device, out.matrix(), table.in(stored), device.upload(tokens).view(3));
      out.expect(expected);
    });
  }
}

TEST_CASE("tokens and routes that are out of range are reported", "[faults]") {
  const Picked w(blocks_of(kQ4_0), 4, 64);
  on_each_device([&](Device device) {
    const auto stored = device.upload(w.bytes);
    const auto x = device.allocate<float>(64), y = device.allocate<float>(64);
    const auto numbers = device.upload(std::vector<int32_t>{0, 1, 1, 4});
    const auto fails = [&](const char* message, const auto& call) {
      CHECK_THROWS_WITH((call(), device.synchronize()), Catch::Contains(message));
    };
    const auto routed = [&](const kernels::Routing& routing) {
      kernels::linear(device, y.view(1, 2), w.in(stored, 2), x.view(1, 64), {.routing = routing});
    };
    const auto all = numbers.view(4);
    fails("token 4 is outside a table of 4",
          [&] { kernels::quantized_embedding(device, y.view(1, 64), w.in(stored), all.narrow(0, 3, 1)); });
    fails("`starts` has 1 and 4", [&] { routed({all.narrow(0, 1, 3)}); });
    fails("`a_rows` has 4", [&] { routed({all.narrow(0, 0, 3), all.narrow(0, 3, 1)}); });
  });
}

TEST_CASE("linear says what is wrong with its arguments") {
  const Device device = Device::open("interp");
  const auto y = view<f16>(nullptr, 1, 8), x = view<f16>(nullptr, 1, 256);
  const auto w = view<const kernels::BlockQ4_K>(nullptr, 8, 1);
  using Catch::Contains;
  CHECK_THROWS_WITH(kernels::linear(device, y, w, x, {.gate = view<const kernels::BlockQ6_K>(nullptr, 8, 1)}),
                    Contains("`gate` has another format"));
  CHECK_THROWS_WITH(kernels::linear(device, y, view<const kernels::BlockQ4_K>(nullptr, 2, 8, 1), x),
                    Contains("need a `routing`"));
  CHECK_THROWS_WITH(kernels::linear(device, y, w, view<int32_t>(nullptr, 1, 256)), Contains("`x` holds i32"));
  CHECK_THROWS_WITH(kernels::linear(device, y, w, x, {.norm = view<float>(nullptr, 8)}),
                    Contains("`norm` has sizes [8]"));
  CHECK_THROWS_WITH(Weights(kernels::format_of<kernels::BlockQ4_K>(), nullptr, 8, 576), Contains("a multiple of the"));
  kernels::BlockFormat wrong = kernels::format_of<kernels::BlockQ4_0>();
  wrong.weights = 64;
  const auto memory = device.allocate<float>(1024);
  CHECK_THROWS_WITH(kernels::dequantize(device, memory.view(1, 64), {wrong, memory.data() + 512, 1, 64}),
                    Contains("a block format gave 32 weights in groups of 32, but must give 64"));
}

}  // namespace tw::test
