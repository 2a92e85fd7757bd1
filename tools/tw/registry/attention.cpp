// An array of queries, keys or values has a row for each token, with its heads side by side.
#include <numeric>

#include "tools/tw/attention_reference.h"
#include "tools/tw/delta_rule_reference.h"
#include "tools/tw/registry/add.h"

namespace tw::cli {
namespace {

/// The most sequences, and the most heads, that the library takes.
constexpr int64_t kMostSequences = UINT16_MAX;

/// [tokens, heads, head size]
Array tokens_of(Problem& p, int64_t tokens, int64_t heads) {
  const int64_t size = p.size("head_size");
  return p.matrix(tokens, heads * size).reshaped({tokens, heads, size});
}

/// The pairs of a query and a key that are not masked, in a sequence of `n` tokens.
double visible_pairs(int64_t n, const kernels::AttentionOptions& options) {
  const auto length = static_cast<double>(n);
  const auto reach = static_cast<double>(options.window > 0 ? std::min(options.window, n) : n);
  const double before_and_at = reach * length - reach * (reach - 1) / 2;
  return options.causal ? before_and_at : 2 * before_and_at - length;
}

enum class Pass : uint8_t { forward, with_lse, backward };

/// Self-attention within sequences that lie end to end.
struct SelfAttention {
  SelfAttention(Problem& p, const std::vector<int64_t>& lengths, int64_t key_heads, Pass pass)
      : exact{p.size("heads"), key_heads, p.size("head_size"),
              lengths,         lengths,   {p.size("causal") != 0, p.size("window")}} {
    const int64_t tokens = std::reduce(lengths.begin(), lengths.end());
    if (tokens > INT32_MAX) throw UsageError("the sequences must have fewer than 2^31 tokens in all");
    const Array q = tokens_of(p, tokens, exact.heads), k = tokens_of(p, tokens, key_heads);
    const Array v = tokens_of(p, tokens, key_heads), out = tokens_of(p, tokens, exact.heads);
    for (const int64_t length : lengths)
      p.flops += (pass == Pass::backward ? 10 : 4) * static_cast<double>(q.cols) * visible_pairs(length, exact.options);
    if (pass == Pass::backward)
      pose_backward(p, out, q, k, v);
    else
      pose_forward(p, out, q, k, v, pass);
  }

  /// Of long sequences, only the last queries are checked.
  void pose_forward(Problem& p, const Array& out, const Array& q, const Array& k, const Array& v, Pass pass) {
    reference::Attention last = exact;
    for (int64_t& count : last.queries)
      count = std::min(count, 1 + kMostMultiplications / std::max<int64_t>(2 * q.rows * q.cols, 1));
    const auto last_queries = [last] {
      Rows rows;
      int64_t end = 0;
      for (size_t s = 0; s < last.keys.size(); ++s) {
        end += last.keys[s];
        for (int64_t row = end - last.queries[s]; row < end; ++row) rows.push_back(row);
      }
      return rows;
    };
    p.expect_rows(out, last_queries,
                  [=](const Rows& rows) { return last.expected(q.initial(rows), k.initial(), v.initial(), q.dtype); });
    arrays = {out, q, k, v};
    if (pass != Pass::with_lse) return;
    const Array lse = p.matrix(q.rows, exact.heads, DType::f32);
    p.expect_rows(lse, last_queries, [=](const Rows& rows) { return last.log_sum_exp(q.initial(rows), k.initial()); });
    arrays = {out, lse, q, k, v};
  }

  /// `out` and `lse` are made up, since the formulas do not depend on where they come from.
  void pose_backward(Problem& p, const Array& out, const Array& q, const Array& k, const Array& v) {
    const double typical = 1 + std::log1p(static_cast<double>(p.size("n")));
    const Array lse = p.matrix(q.rows, exact.heads, DType::f32,
                               [=, uniform = p.random()](int64_t i) { return typical + uniform(i) / 2; });
    const Array d_out = tokens_of(p, q.rows, exact.heads);
    using enum reference::Gradient;
    for (const reference::Gradient which : {of_q, of_k, of_v}) {
      arrays.push_back(tokens_of(p, q.rows, which == of_q ? exact.heads : exact.key_heads));
      p.expect_rows(arrays.back(), 4 * p.size("n") * q.cols, [=, exact = exact](const Rows& rows) {
        return exact.gradient(which,
                              {d_out.initial(), out.initial(), lse.initial(), q.initial(), k.initial(), v.initial()},
                              rows, q.dtype);
      });
    }
    arrays.insert(arrays.end(), {d_out, out, lse, q, k, v});
  }

  Keywords keywords() const { return {{"causal", exact.options.causal}, {"window", exact.options.window}}; }

  reference::Attention exact;
  /// The arguments, each [tokens, heads, head size] or [tokens, heads].
  std::vector<Array> arrays;
};

template <Pass kPass>
void attention_problem(Problem& p) {
  const int64_t batch = p.size("batch", 0, kMostSequences), n = p.size("n");
  const SelfAttention a(p, std::vector(batch, n), p.size(kPass == Pass::backward ? "key_heads" : "heads"), kPass);
  Tuple arguments;
  for (const Array& x : a.arrays) {
    std::vector<int64_t> shape{batch, n};
    shape.insert(shape.end(), x.sizes.begin() + 1, x.sizes.end());
    arguments.emplace_back(x.reshaped(shape).transposed(1, 2));
  }
  p.pass(arguments, a.keywords());
}

template <Pass kPass>
void packed_attention_problem(Problem& p) {
  const int64_t batch = p.size("batch", 0, kMostSequences), n = p.size("n");
  // From n tokens down to about half as many.
  std::vector<int64_t> lengths(batch);
  for (int64_t s = 0; s < batch; ++s) lengths[s] = n - n * s / (2 * batch);
  const SelfAttention a(p, lengths, p.size("key_heads"), kPass);
  const Array starts =
      p.vector(batch + 1, DType::i32, [all = reference::starts_of(lengths)](int64_t s) { return all[s]; });
  Tuple arguments;
  for (const Array& x : a.arrays) arguments.emplace_back(x.sizes.size() == 2 ? x.transposed() : x);
  arguments.emplace_back(Tuple{starts, starts});
  p.pass(arguments, a.keywords());
}

/// Holds `n` positions of each sequence, on pages that are interleaved and in reverse order.
struct Cache {
  /// `format` is "same" for the type of the queries, "f8e4m3" or "q8_0".
  Cache(Problem& p, const std::string& format)
      : is_fp8(format == "f8e4m3"),
        is_q8_0(format == "q8_0"),
        sequences(p.size("batch", 0, kMostSequences)),
        length(p.size("n", 0, INT32_MAX)),
        heads(p.size("key_heads")),
        page_size(p.size("page_size", 1)),
        pages_each(ceil_div(length, page_size)) {
    const int64_t pages = sequences * pages_each, size = p.size("head_size");
    if (pages > INT32_MAX) throw UsageError("the cache must have fewer than 2^31 pages");
    if (is_q8_0 && size % kBlockValues != 0) throw UsageError("for q8_0, head_size must be a multiple of 32");
    const int64_t rows = product_of({pages, heads, page_size}), blocks = size / kBlockValues;
    for (Array* array : {&keys, &values}) {
      const auto byte = [uniform = p.random()](int64_t i) {
        return i % kBlockBytes == 0 ? 0 : i % kBlockBytes == 1 ? f16(kBlockScale).bits() >> 8 : 63 * uniform(i);
      };
      *array = is_q8_0
                   ? p.matrix(rows, blocks * kBlockBytes, DType::i8, byte)
                         .reshaped({pages, heads, page_size, blocks, kBlockBytes})
                   : p.matrix(rows, size, is_fp8 ? DType::f8e4m3 : p.dtype()).reshaped({pages, heads, page_size, size});
    }
    page_table = p.matrix(sequences, pages_each, DType::i32, [layout = *this](int64_t i) {
      return layout.page(i / layout.pages_each, i % layout.pages_each);
    });
  }

  int64_t page(int64_t sequence, int64_t number) const { return (pages_each - number) * sequences - 1 - sequence; }

  /// The rows of `keys` and `values` for each head of the positions from `first` on, in each sequence.
  Rows rows_from_position(int64_t first) const {
    Rows rows;
    for (int64_t sequence = 0; sequence < sequences; ++sequence)
      for (int64_t position = first; position < length; ++position)
        for (int64_t head = 0; head < heads; ++head)
          rows.push_back((page(sequence, position / page_size) * heads + head) * page_size + position % page_size);
    return rows;
  }

  Tuple fields() const {
    return is_fp8 ? Tuple{keys, values, page_table, kFp8Scale, kFp8Scale} : Tuple{keys, values, page_table};
  }

  /// What `keys` or `values` stands for, at every position.
  Table contents(const Array& array) const {
    const Table stored = array.initial(rows_from_position(0));
    const int64_t size = is_q8_0 ? stored.cols / kBlockBytes * kBlockValues : stored.cols;
    return tabulate(stored.rows, size,
                    [&](int64_t row, int64_t col) {
                      if (is_q8_0) return Bounded{kBlockScale * stored(row, col + col / kBlockValues * 2 + 2)};
                      return Bounded{stored(row, col) * (is_fp8 ? kFp8Scale : 1)};
                    })
        .exact;
  }

  static constexpr int kBlockValues = 32, kBlockBytes = 34;
  static constexpr double kFp8Scale = 0.5, kBlockScale = 0x1p-6;

  bool is_fp8, is_q8_0;
  int64_t sequences, length, heads, page_size, pages_each;
  Array keys, values, page_table;
};

/// Queries of f32 meet quantised keys in f16.
DType operand_type(const Cache& cache, const Array& q) {
  return q.dtype == DType::f32 && (cache.is_fp8 || cache.is_q8_0) ? DType::f16 : q.dtype;
}

/// Such queries are whole numbers of eighths, which no type rounds.
Array queries_of(Problem& p, int64_t tokens) {
  const int64_t heads = p.size("heads"), size = p.size("head_size");
  return p
      .matrix(tokens, heads * size, p.dtype(),
              [uniform = p.random()](int64_t i) { return std::round(8 * uniform(i)) / 8; })
      .reshaped({tokens, heads, size});
}

void paged_attention_problem(Problem& p) {
  const Cache cache(p, p.choice("cache"));
  const int64_t heads = p.size("heads"), size = p.size("head_size"), window = p.size("window");
  if (window > 0 && window < cache.length) p.bytes *= static_cast<double>(window) / static_cast<double>(cache.length);
  const Array q = queries_of(p, cache.sequences), out = tokens_of(p, cache.sequences, heads);
  const Array lengths = p.vector(cache.sequences, DType::i32, [n = cache.length](int64_t) { return n; });
  p.pass({out, q, cache.fields(), lengths}, {{"window", window}});
  p.expect(out, [=] {
    const std::vector<int64_t> queries(cache.sequences, 1), keys(cache.sequences, cache.length);
    const reference::Attention exact{heads, cache.heads, size, queries, keys, {.window = window}};
    return exact.expected(q.initial(), cache.contents(cache.keys), cache.contents(cache.values),
                          operand_type(cache, q));
  });
}

/// The first sequences have `queries` queries each, and the last `decoding` have one.
void packed_paged_attention_problem(Problem& p) {
  const Cache cache(p, p.choice("cache"));
  std::vector<int64_t> queries(cache.sequences, std::min(p.size("queries"), cache.length));
  std::fill_n(queries.rbegin(), std::min(p.size("decoding"), cache.sequences), std::min<int64_t>(1, cache.length));
  if (std::reduce(queries.begin(), queries.end()) > INT32_MAX)
    throw UsageError("there must be fewer than 2^31 queries");
  const std::vector<int32_t> starts = reference::starts_of(queries);
  const Array q = queries_of(p, starts.back()), out = tokens_of(p, q.rows, p.size("heads"));
  const std::vector<int64_t> keys(cache.sequences, cache.length);
  reference::Attention last{p.size("heads"), cache.heads, p.size("head_size"),
                            queries,         keys,        {.causal = true, .window = p.size("window")}};
  p.pass({out, q, cache.fields(), p.vector(cache.sequences + 1, DType::i32, [=](int64_t s) { return starts[s]; }),
          p.vector(cache.sequences, DType::i32, [n = cache.length](int64_t) { return n; })},
         {{"causal", true}, {"window", last.options.window}});
  // Of long sequences, only the last queries are checked.
  Rows checked;
  for (int64_t s = 0; s < cache.sequences; ++s) {
    const double pairs =
        visible_pairs(cache.length, last.options) - visible_pairs(cache.length - queries[s], last.options);
    p.flops += 4 * static_cast<double>(q.cols) * pairs;
    last.queries[s] =
        std::min(queries[s], 1 + kMostMultiplications / (2 * cache.sequences) / (cache.length * q.cols + 1));
    for (int64_t row = starts[s + 1] - last.queries[s]; row < starts[s + 1]; ++row) checked.push_back(row);
  }
  p.expect_rows(
      out, [=] { return checked; },
      [=](const Rows& rows) {
        return last.expected(q.initial(rows), cache.contents(cache.keys), cache.contents(cache.values),
                             operand_type(cache, q));
      });
}

void write_cache_problem(Problem& p) {
  const Cache cache(p, "same");
  const int64_t each = std::min(p.size("new_tokens"), cache.length), first = cache.length - each;
  const int64_t tokens = cache.sequences * each;
  p.bytes = 0;
  const Array k = tokens_of(p, tokens, cache.heads), v = tokens_of(p, tokens, cache.heads);
  p.bytes *= 2;
  const Array sequences = p.vector(tokens, DType::i32, [=](int64_t token) { return token / each; });
  const Array positions = p.vector(tokens, DType::i32, [=](int64_t token) { return first + token % each; });
  p.pass({cache.fields(), k, v, sequences, positions});
  const auto written = [=](const Array& pages, const Array& source) {
    Table after = pages.initial();
    const Table added = source.initial();
    const Rows rows = cache.rows_from_position(first);
    for (int64_t i = 0; i < std::ssize(rows); ++i)
      std::copy_n(added.values.begin() + i * after.cols, after.cols, after.values.begin() + rows[i] * after.cols);
    return reference::copy(after);
  };
  p.expect(cache.keys, [=] { return written(cache.keys, k); });
  p.expect(cache.values, [=] { return written(cache.values, v); });
}

void gated_delta_rule_problem(Problem& p) {
  const reference::DeltaRule rule{p.size("batch", 0, kMostSequences), p.size("heads"), p.size("key_heads"),
                                  p.size("head_size")};
  const int64_t n = p.size("n"), tokens = product_of({rule.batch, n}), size = rule.key_size;
  const auto between = [&](double low, double high) {
    return [=, uniform = p.random()](int64_t i) { return low + (uniform(i) + 2) / 4 * (high - low); };
  };
  // The recurrence is stable for keys whose length is about 1.
  const double most = std::sqrt(3 / static_cast<double>(std::max<int64_t>(size, 1)));
  const Array q = p.matrix(tokens, rule.key_heads * size), k = p.matrix(tokens, q.cols, q.dtype, between(-most, most));
  const Array v = p.matrix(tokens, rule.heads * size), out = p.matrix(tokens, v.cols);
  const Array g = p.matrix(tokens, rule.heads, DType::f32, between(-0.1, 0)),
              beta = p.matrix(tokens, rule.heads, q.dtype, between(0, 1));
  const Array before = p.matrix(product_of({rule.batch, rule.heads, size}), size, DType::f32),
              after = p.matrix(before.rows, size, DType::f32);
  const auto by_head = [&](const Array& x, int64_t heads) { return x.reshaped({rule.batch, n, heads, size}); };
  const auto state = [&](const Array& x) { return x.reshaped({rule.batch, rule.heads, size, size}); };
  p.pass({by_head(out, rule.heads), by_head(q, rule.key_heads), by_head(k, rule.key_heads), by_head(v, rule.heads),
          g.reshaped({rule.batch, n, rule.heads}), beta.reshaped({rule.batch, n, rule.heads})},
         {{"initial_state", state(before)}, {"final_state", state(after)}});
  const auto exact = [=] {
    return rule.expected({q.initial(), k.initial(), v.initial(), g.initial(), beta.initial(), before.initial()},
                         q.dtype);
  };
  p.expect(out, [=] { return exact().out; });
  p.expect(after, [=] { return exact().state; });
}

// Python can read a PagedCache, but not the AnyPagedCache that it converts to.

using Integers = Vector<const int32_t>;

template <class T>
void paged_attention(const Stream& stream, TensorRef<void, 3> out, TensorRef<const void, 3> q,
                     const kernels::PagedCache<T>& cache, Integers lengths, const kernels::AttentionOptions& options,
                     const kernels::Config& config) {
  kernels::paged_attention(stream, out, q, cache, lengths, options, config);
}

template <class T>
void packed_paged_attention(const Stream& stream, TensorRef<void, 3> out, TensorRef<const void, 3> q,
                            const kernels::PagedCache<T>& cache, Integers query_starts, Integers lengths,
                            const kernels::AttentionOptions& options, const kernels::Config& config) {
  kernels::paged_attention(stream, out, q, cache, query_starts, lengths, options, config);
}

template <class T>
void write_cache(const Stream& stream, const kernels::PagedCache<T>& cache, TensorRef<const void, 3> k,
                 TensorRef<const void, 3> v, Integers sequences, Integers positions, const kernels::Config& config) {
  kernels::write_cache(stream, cache, k, v, sequences, positions, config);
}

}  // namespace

#define TW_EACH_CACHE(...) \
  TW_FLOATS(__VA_ARGS__), TW_WITH(f8e4m3, __VA_ARGS__), TW_WITH(kernels::BlockQ8_0, __VA_ARGS__)

void add_attention(Registry& all) {
  const std::string halves = " dtype=bf16|f16", dtype = halves + "|f32", masks = " head_size=128 causal=1 window=0";
  const std::string cached = dtype + " cache=same|f8e4m3|q8_0";
  const std::string batch = "batch=1 heads=2 n=256" + masks, varlen = "batch=2 heads=2 key_heads=1 n=200" + masks;
  add(all,
      {"attention(out, q, k, v)", "Attention over [batch, heads, length, head size].", batch + dtype,
       attention_problem<Pass::forward>},
      TW_MIXED(attention, TensorRef<void, 4>, TensorRef<const void, 4>, TensorRef<const void, 4>),
      TW_MIXED(attention, TensorRef<void, 4>, TensorRef<const void, 4>, TensorRef<const kernels::BlockQ8_0, 4>));
  add(all,
      {"packed_attention(out, q, k, v, batch)",
       "Attention over [tokens, heads, head size]. batch is (query_starts, key_starts).", varlen + dtype,
       packed_attention_problem<Pass::forward>},
      TW_MIXED(attention, TensorRef<void, 3>, TensorRef<const void, 3>));
  add(all,
      {"attention_with_lse(out, lse, q, k, v)", "attention that saves its log-sum-exp, [batch, heads, length].",
       batch + dtype, attention_problem<Pass::with_lse>},
      TW_MIXED(attention, TensorRef<void, 4>, TensorRef<float, 3>));
  add(all,
      {"packed_attention_with_lse(out, lse, q, k, v, batch)",
       "packed_attention that saves its log-sum-exp, [heads, tokens].", varlen + dtype,
       packed_attention_problem<Pass::with_lse>},
      TW_MIXED(attention, TensorRef<void, 3>, Matrix<float>));
  add(all,
      {"attention_backward(d_q, d_k, d_v, d_out, out, lse, q, k, v)", "The gradients of attention_with_lse.",
       "batch=1 heads=2 key_heads=2 n=160" + masks + halves, attention_problem<Pass::backward>},
      TW_EACH_HALF(attention_backward, TensorRef<T, 4>));
  all.back().main_kernel = "attention_backward";
  add(all,
      {"packed_attention_backward(d_q, d_k, d_v, d_out, out, lse, q, k, v, batch)",
       "The gradients of packed_attention_with_lse.", "batch=2 heads=2 key_heads=1 n=100" + masks + halves,
       packed_attention_problem<Pass::backward>},
      TW_EACH_HALF(attention_backward, TensorRef<T, 3>));
  all.back().main_kernel = "attention_backward";
  add(all,
      {"paged_attention(out, q, cache, lengths)", "One query for each sequence, against its keys in the cache.",
       "batch=2 heads=8 key_heads=2 n=200 head_size=128 page_size=16 window=0" + cached, paged_attention_problem},
      TW_EACH_CACHE(&paged_attention<T>));
  add(all,
      {"packed_paged_attention(out, q, cache, query_starts, lengths)",
       "Any number of queries for each sequence, against its keys in the cache.",
       "batch=2 decoding=1 queries=20 heads=4 key_heads=1 n=200 head_size=128 page_size=16 window=0" + cached,
       packed_paged_attention_problem},
      TW_EACH_CACHE(&packed_paged_attention<T>));
  add(all,
      {"write_cache(cache, k, v, sequences, positions)",
       "Puts tokens into a cache, which is (keys, values, page_table).",
       "batch=2 key_heads=2 n=200 new_tokens=20 head_size=128 page_size=16" + dtype, write_cache_problem},
      TW_EACH_CACHE(&write_cache<T>));
  add(all,
      {"gated_delta_rule(out, q, k, v, g, beta)", "Linear attention over [batch, length, heads, head size].",
       "batch=1 heads=1 key_heads=1 n=150 head_size=128" + halves, gated_delta_rule_problem},
      TW_EACH_HALF(gated_delta_rule, TensorRef<T, 4>));
  all.back().main_kernel = "gated_delta_rule";
}

}  // namespace tw::cli
