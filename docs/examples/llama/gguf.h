// Loads a Llama from a GGUF file. Its tensors go to the device as they are, in whatever formats they have.
#pragma once

#include <tilewright/kernels/ggml_formats.h>

#include <cmath>
#include <filesystem>
#include <fstream>
#include <map>
#include <stdexcept>

#include "model.h"

namespace llama {

class GgufFile {
 public:
  struct Stored {
    std::vector<std::uint64_t> sizes;
    std::uint32_t type;
    std::uint64_t offset;
  };

  explicit GgufFile(const std::string& path) : path_(path), in_(path, std::ios::binary) {
    if (!in_ || !std::filesystem::is_regular_file(path)) fail("cannot be opened as a file");
    size_ = std::filesystem::file_size(path);
    if (size_ < 4 || text(4) != "GGUF") fail("is not a GGUF file");
    if (const auto version = read<std::uint32_t>(); version != 2 && version != 3)
      fail("is not a little-endian GGUF file of version 2 or 3");
    const auto tensor_count = read<std::uint64_t>(), key_count = read<std::uint64_t>();
    for (std::uint64_t i = 0; i < key_count; ++i) read_key();
    for (std::uint64_t i = 0; i < tensor_count; ++i) {
      Stored& tensor = tensors[text(read<std::uint64_t>())];
      for (auto rank = read<std::uint32_t>(); rank > 0; --rank) tensor.sizes.push_back(read<std::uint64_t>());
      tensor.type = read<std::uint32_t>();
      tensor.offset = read<std::uint64_t>();
    }
    const int64_t alignment = count("general.alignment", 32);
    data_ = tw::ceil_div(static_cast<int64_t>(position_), alignment) * alignment;
  }

  [[noreturn]] void fail(const std::string& why) const { throw std::runtime_error(path_ + " " + why); }

  double number(const std::string& key, std::optional<double> otherwise = {}) const {
    if (numbers.contains(key)) return numbers.at(key);
    if (!otherwise) fail("has no " + key);
    return *otherwise;
  }

  int count(const std::string& key, std::optional<double> otherwise = {}) const {
    const double value = number(key, otherwise);
    if (!(value >= 1 && value <= 1 << 20)) fail("has an impossible " + key);
    return static_cast<int>(value);
  }

  /// Checks that the file has the whole tensor, in those sizes.
  tw::kernels::BlockFormat format_of(const Tensor& wanted) const {
    if (!tensors.contains(wanted.name)) fail("has no tensor " + wanted.name);
    const auto& [given, type, offset] = tensors.at(wanted.name);
    const auto format = tw::kernels::ggml_format(static_cast<int>(type));
    if (!format) fail("has " + wanted.name + " in ggml's type " + std::to_string(type) + ", which the library lacks");
    std::vector<std::uint64_t> sizes{static_cast<std::uint64_t>(wanted.cols), static_cast<std::uint64_t>(wanted.rows)};
    if (wanted.rows == 1 && given.size() == 1) sizes.pop_back();
    if (given != sizes || wanted.cols % format->weights != 0) fail("has " + wanted.name + " in the wrong sizes");
    if (offset > size_ || data_ + offset + bytes_of({*format, nullptr, wanted.rows, wanted.cols}) > size_)
      fail("ends within " + wanted.name + "; download it again");
    return *format;
  }

  /// Reads a tensor, and strikes it from `tensors`.
  std::string take(const Tensor& wanted) {
    const int64_t bytes = bytes_of({format_of(wanted), nullptr, wanted.rows, wanted.cols});
    position_ = data_ + tensors.extract(wanted.name).mapped().offset;
    in_.seekg(static_cast<std::streamoff>(position_));
    return text(bytes);
  }

  /// Arrays, such as the tokenizer's, are skipped.
  std::map<std::string, double> numbers;
  std::map<std::string, std::string> texts;
  std::map<std::string, Stored> tensors;

 private:
  static constexpr std::uint32_t kText = 8, kArray = 9;

  std::string text(std::uint64_t length) {
    if (length > size_ - position_) fail("ends within its header; download it again");
    std::string bytes(length, '\0');
    if (!in_.read(bytes.data(), static_cast<std::streamsize>(length))) fail("cannot be read");
    position_ += length;
    return bytes;
  }

  template <class T>
  T read() {
    T value;
    text(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  template <class T>
  double read_as_double() {
    return static_cast<double>(read<T>());
  }

  double read_number(std::uint32_t type) {
    using F = GgufFile;
    static const std::map<std::uint32_t, double (F::*)()> kReaders{
        {0, &F::read_as_double<std::uint8_t>},   {1, &F::read_as_double<std::int8_t>},
        {2, &F::read_as_double<std::uint16_t>},  {3, &F::read_as_double<std::int16_t>},
        {4, &F::read_as_double<std::uint32_t>},  {5, &F::read_as_double<std::int32_t>},
        {6, &F::read_as_double<float>},          {7, &F::read_as_double<std::uint8_t>},
        {10, &F::read_as_double<std::uint64_t>}, {11, &F::read_as_double<std::int64_t>},
        {12, &F::read_as_double<double>}};
    if (!kReaders.contains(type)) fail("has a value of the unknown type " + std::to_string(type));
    return (this->*kReaders.at(type))();
  }

  void read_key() {
    const std::string key = text(read<std::uint64_t>());
    const auto type = read<std::uint32_t>();
    if (type == kText) {
      texts[key] = text(read<std::uint64_t>());
    } else if (type != kArray) {
      numbers[key] = read_number(type);
    } else {
      const auto item_type = read<std::uint32_t>();
      for (auto left = read<std::uint64_t>(); left > 0; --left)
        item_type == kText ? void(text(read<std::uint64_t>())) : void(read_number(item_type));
    }
  }

  std::string path_;
  std::ifstream in_;
  std::uint64_t size_ = 0, position_ = 0, data_ = 0;
};

/// Throws if the file is damaged, or needs a step that `run_layer` lacks.
inline Model load_gguf(tw::Device device, const std::string& path) {
  GgufFile file(path);
  if (file.texts["general.architecture"] != "llama") file.fail("is not of the architecture llama");
  // A factor with no type is linear, and 0 stands for none.
  const std::string& scaling = file.texts["llama.rope.scaling.type"];
  const double factor = file.number("llama.rope.scaling.factor", file.number("llama.rope.scale_linear", 0));
  if ((scaling.empty() ? factor != 0 && factor != 1 : scaling != "none") ||
      file.number("llama.rope.scaling.attn_factor", 1) != 1)
    file.fail("scales RoPE, which this example does not");
  const auto table = file.tensors.find("token_embd.weight");
  if (table == file.tensors.end() || table->second.sizes.size() != 2 || table->second.sizes[1] - 1 >= 1 << 24)
    file.fail("has no table of embeddings");
  const int width = file.count("llama.embedding_length"), heads = file.count("llama.attention.head_count");
  const Sizes sizes{file.count("llama.block_count"),
                    static_cast<int>(table->second.sizes[1]),
                    width,
                    heads,
                    file.count("llama.attention.head_count_kv", heads),
                    file.count("llama.attention.key_length", width / heads),
                    file.count("llama.feed_forward_length"),
                    file.number("llama.rope.freq_base", 10000),
                    static_cast<float>(file.number("llama.attention.layer_norm_rms_epsilon"))};
  if (int64_t{std::max(heads, sizes.key_heads)} * sizes.head_size > 1 << 20 || sizes.head_size % 2 != 0)
    file.fail("has impossible heads");
  if (file.count("llama.rope.dimension_count", sizes.head_size) != sizes.head_size)
    file.fail("rotates only a part of each head, which this example does not");

  const auto read = [&](const Tensor& tensor, void* memory) {
    const std::string bytes = file.take(tensor);
    device.borrow(static_cast<char*>(memory), bytes.size()).upload({bytes.begin(), bytes.end()});
  };
  Checkpoint checkpoint{sizes, [&](const Tensor& tensor) { return file.format_of(tensor); }, read,
                        !file.tensors.contains("output.weight")};
  if (const Tensor factors{"rope_freqs.weight", 1, sizes.head_size / 2}; file.tensors.contains(factors.name)) {
    if (file.format_of(factors) != tw::kernels::format_of<float>()) file.fail("has rope_freqs.weight not in F32");
    checkpoint.rope_factors.resize(factors.cols);
    file.take(factors).copy(reinterpret_cast<char*>(checkpoint.rope_factors.data()), factors.cols * sizeof(float));
  }
  Model model(device, checkpoint);
  if (!file.tensors.empty()) file.fail("has the tensor " + file.tensors.begin()->first + ", which this example lacks");
  return model;
}

}  // namespace llama
