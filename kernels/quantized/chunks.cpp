#include "kernels/quantized/chunks.h"

#include <numeric>

namespace tw::kernels {
namespace {

constexpr int kVectorBytes = 16;

/// `reader(blocks, i)` reads block `blocks + i` of the row, where `blocks` is a multiple of the blocks in a chunk.
template <class Reader>
std::vector<WeightGroup> decode_chunk(const BlockFormat& format, const Index& chunk, const Reader& reader) {
  const int parts = std::max(format.weights / kPartWeights, 1), blocks = std::max(kPartWeights / format.weights, 1);
  const Index first_block = chunk / parts * blocks;
  std::vector<WeightGroup> groups;
  for (int i = 0; i < blocks; ++i)
    for (WeightGroup& group : format.decode(reader(first_block, i), chunk % parts)) {
      group.first = (first_block + i) * format.weights + group.first;
      groups.push_back(std::move(group));
    }
  const int size = groups.empty() ? 0 : size_of(groups.front());
  for (const WeightGroup& group : groups)
    trace_assert(size_of(group) == size && group.values.empty() == groups.front().values.empty(),
                 "the groups of a block format must all have the same size, and all levels or all values");
  trace_assert((size == 16 || size == 32) && size * std::ssize(groups) == kPartWeights,
               "a block format gave {} weights in groups of {}, but must give {} in groups of 16 or 32",
               size * std::ssize(groups) / blocks, size, kPartWeights / blocks);
  return groups;
}

/// The alignment of a staged window's first span within it.
int window_alignment(const BlockFormat& format, bool starts_row) {
  return starts_row ? kVectorBytes : std::gcd(span_bytes(format), kVectorBytes);
}

/// `count` words from word `first` of each row. With `vector` > 1, `first` is a multiple of that.
std::vector<Word> gather_words(const Word& staged, const Index& first, int count, int vector) {
  const int64_t rows = staged.size(0), threads = first.size(1);
  std::vector<Word> words;
  for (int done = 0; done < count; done += vector) {
    if (vector == 1) {
      words.push_back(gather(staged, first + done, 1));
      continue;
    }
    auto places = reshape(expand_dims(first, -1) + done + arange(vector), {1, threads * vector});
    for (const Word& word : unstack(reshape(gather(staged, places, 1), {rows, threads, vector}))) words.push_back(word);
  }
  return words;
}

}  // namespace

ChunkColumns::ChunkColumns(const BlockFormat& format, const Index& chunk) {
  const auto nothing = [](const Index&, int, int, int count) { return std::vector<Word>(ceil_div(count, 4), Word(0)); };
  const std::vector<WeightGroup> groups =
      decode_chunk(format, chunk, [&](const Index&, int) { return BlockReader(nothing, 0, kVectorBytes); });
  const int size = size_of(groups.front());
  const Index number = arange(std::ssize(groups));
  Index first = expand_dims(groups.front().first, -1);
  for (int i = 1; i < std::ssize(groups); ++i) first = where(number == i, expand_dims(groups[i].first, -1), first);
  columns = expand_dims(assume_multiple_of(first, size), -1) + arange(size);
  has_levels = groups.front().values.empty();
}

Tile<float> WeightRows::load_columns(const Index& row, const Index& columns) const {
  return all_.visit<f16, bf16, float, f8e4m3, f8e5m2>([&](const auto& all) {
    auto first = all.data() + expert_ * all.stride(0) + minimum(row, all.size(1) - 1) * all.stride(1);
    return cast<float>(tw::load(first + columns * all.stride(2), columns < all.size(2)));
  });
}

std::vector<WeightGroup> WeightRows::load_chunks(const Index& row, const Index& chunk) const {
  const int unit = tw::size_of(all_.dtype());
  const Ptr<const uint8_t> first_row = all_.visit<uint32_t, uint16_t, uint8_t>([](const auto& typed) {
    return ptr_cast<uint8_t>(typed.data());
  }) + expert_ * all_.stride(0) * unit;
  const Ptr<const uint8_t> own_row = first_row + minimum(row, all_.size(1) - 1) * all_.stride(1) * unit;
  const Index blocks = is_words() ? all_.size(2) * unit / format().bytes : all_.size(2);
  const Index stride = is_words() ? Index(format().bytes) : all_.stride(2) * unit;
  return decode_chunk(format(), chunk, [&](const Index& first_block, int i) {
    const Ptr<const uint8_t> block = own_row + minimum(first_block + i, blocks - 1) * stride;
    const auto fetch = [block](const Index& start, int alignment, int offset, int count) {
      const int step = std::gcd(alignment, std::gcd(offset, count)) % 2 == 0 ? 2 : 1;
      std::vector<Word> words;
      for (int done = 0; done < count; done += step) {
        const Ptr<const uint8_t> at = block + start + offset + done;
        const Word piece = step == 2 ? Word(tw::load(ptr_cast<uint16_t>(at))) : Word(tw::load(at));
        if (done % 4 == 0)
          words.push_back(piece);
        else
          words.back() |= piece << done % 4 * 8;
      }
      return words;
    };
    return BlockReader(fetch, 0, std::gcd(unit, format().bytes));
  });
}

int staged_bytes(const BlockFormat& format, int spans, bool starts_row) {
  // A read that starts within a word may take one more.
  const int chunk_bytes = std::max(kPartWeights / format.weights, 1) * format.bytes;
  const int bytes = spans * span_bytes(format) + kVectorBytes - window_alignment(format, starts_row);
  // Rows of an odd number of vectors spread over the banks, and TMA copies them without a swizzle.
  return (ceil_div(bytes + (chunk_bytes % 4 == 0 ? 0 : 4), kVectorBytes) | (starts_row ? 0 : 1)) * kVectorBytes;
}

BlockReader::Fetch WeightRows::stage(const Index& top, int rows, const std::optional<Index>& first, int spans) const {
  // A copy starts on a multiple of 16 bytes, which a span need not.
  const Index byte = first ? *first * span_bytes(format()) : Index(0), skew = byte % kVectorBytes;
  const bool is_skewed = window_alignment(format(), !first) < kVectorBytes;
  const Word staged = all_.as<uint32_t>().load({expert_, top, byte / kVectorBytes * (kVectorBytes / 4)},
                                               {rows, staged_bytes(format(), spans, !first) / 4});
  return [=](const Index& chunk_start, int alignment, int offset, int count) {
    const Index start = is_skewed ? chunk_start + skew : chunk_start;
    const int known = std::min(alignment, 4), most_skipped = 4 - known + offset % known;
    const int vector = std::max(std::gcd(alignment, std::gcd(offset, count)) / 4, 1);
    const Index first_word = known == 4 ? start / 4 + offset / 4 : (start + offset % 4) / 4 + offset / 4;
    std::vector<Word> words = gather_words(staged, first_word, ceil_div(most_skipped + count, 4), vector);
    if (most_skipped == 0) return words;
    const Word skipped = known == 4 ? Word(offset % 4 * 8) : cast<uint32_t>((start + offset % 4) % 4 * 8);
    for (size_t i = 0; i < words.size(); ++i)
      words[i] = i + 1 < words.size()
                     ? inline_ptx<uint32_t>("shf.r.wrap.b32 %0, %1, %2, %3;", words[i], words[i + 1], skipped)
                     : words[i] >> skipped;
    words.resize(ceil_div(count, 4));
    return words;
  };
}

std::vector<WeightGroup> decode_staged(const BlockFormat& format, const BlockReader::Fetch& fetch, const Index& chunk,
                                       bool starts_row) {
  const int step = std::max(kPartWeights / format.weights, 1) * format.bytes;
  return decode_chunk(format, chunk, [&](const Index& first_block, int i) {
    return BlockReader(fetch, first_block * format.bytes, std::gcd(step, window_alignment(format, starts_row)),
                       i * format.bytes);
  });
}

void WeightRows::prefetch(const Index& row, int bytes) const {
  const int unit = tw::size_of(all_.dtype());
  const Index base = all_.visit<uint32_t, f16, bf16, float, f8e4m3, f8e5m2>(
      [](const auto& typed) { return bitcast<int64_t>(typed.data()); });
  inline_ptx<>(Ptx("@%2 cp.async.bulk.prefetch.L2.global [%0], %1;").with_side_effects(),
               base + (expert_ * all_.stride(0) + row * all_.stride(1)) * unit,
               cast<uint32_t>(minimum(all_.size(2) * unit, bytes)), row < all_.size(1));
}

}  // namespace tw::kernels
