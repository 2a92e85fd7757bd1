// A bundle is a line with its format, a line with the checksum of all that follows, and JSON.
//
// A field that has its default value is left out, and a reader refuses a field that it does not know. So when a struct
// gains a field whose default means "as before", old bundles still open, and an old runtime refuses only the bundles
// that use the field. No stored name or default may ever change.
#include <fmt/format.h>
#include <tilewright/error.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <charconv>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "runtime/bundle/contents.h"

namespace tw::detail {
namespace {

using Json = nlohmann::json;
using Names = std::vector<std::string_view>;

constexpr std::string_view kMagic = "tilewright bundle ";
constexpr int kFormat = 1;

/// `list` is as "a, b, c".
Names split(std::string_view list) {
  Names names;
  for (size_t end = 0; (end = list.find(", ")) != std::string_view::npos; list.remove_prefix(end + 2))
    names.push_back(list.substr(0, end));
  names.push_back(list);
  return names;
}

// The stored names of a struct's fields, in order. If the struct gains a field, this does not compile until it is here.
#define TW_STORED(Type, ...)                                          \
  template <class T, class Visit>                                     \
    requires std::same_as<std::remove_const_t<T>, Type>               \
  void for_each_field(T& stored, const Visit& visit) {                \
    static const Names names = split(#__VA_ARGS__);                   \
    auto& [__VA_ARGS__] = stored;                                     \
    auto next = names.begin();                                        \
    [&](auto&... each) { (visit(*next++, each), ...); }(__VA_ARGS__); \
  }
TW_STORED(BundleContents, kernels, recorded, recorded_on)
TW_STORED(StoredKernel, name, parameters, configs, choices, fallback, variants)
TW_STORED(StoredParameter, name, kind, element, element_bytes, alignment, count, writable, specialized)
TW_STORED(StoredConfig, values, options)
TW_STORED(StoredChoice, device, key, config)
TW_STORED(StoredVariant, constants, config, options, dependent_launch, facts, image, reach, guard)
TW_STORED(RecordedKernel, name, calls, writes_computed_addresses, reach, strides, variants)
TW_STORED(RecordedCalls, fingerprint, count, answers)
TW_STORED(RecordedAnswer, question, numbers)
TW_STORED(RecordedVariant, options, assumptions, image)
TW_STORED(Assumption, divisor, range, alias)
TW_STORED(Image, entry, target, code, ptx_version, parameters, threads, shared_bytes, remarks, messages, tensor_maps,
          cluster, persistent, cooperative)
TW_STORED(ImageParameter, bytes, is_pointer, is_written)
TW_STORED(ImageMessage, id, place, format, kinds, shape)
TW_STORED(ImageTensorMap, element_bytes, base, sizes, strides, box, swizzle_bytes, floats)
TW_STORED(HostStep, kind, value)
TW_STORED(Reach, steps, accesses, is_complete)
TW_STORED(ReachStep, kind, a, b)
TW_STORED(ReachAccess, word, step, first, end)
TW_STORED(Guard, indices, limits)
TW_STORED(GuardLimit, step, low, high)
#undef TW_STORED

// The stored names of an enum's values, in order.
Names names_of(StoredParameter::Kind) { return {"scalar", "pointer", "view", "number", "numbers"}; }
Names names_of(ImageTensorMap::Floats) { return {"none", "f16", "bf16", "f32"}; }
Names names_of(Assumption::Range) { return {"any", "small", "one"}; }
Names names_of(HostStep::Kind) {
  return {"constant", "parameter", "sign_extend", "add", "subtract", "multiply", "divide", "min", "max"};
}
Names names_of(ReachStep::Kind) {
  return {"constant",    "argument", "grid", "unknown", "add",  "multiply",  "divide", "remainder",
          "shift_right", "min",      "max",  "between", "hull", "intersect", "within"};
}

template <class T>
constexpr bool is_vector = false;
template <class T>
constexpr bool is_vector<std::vector<T>> = true;

template <class T>
Json encode(const T& value) {
  if constexpr (std::is_enum_v<T>) {
    return names_of(value).at(value);
  } else if constexpr (std::is_integral_v<T> || std::is_same_v<T, std::string>) {
    return value;
  } else if constexpr (is_vector<T>) {
    Json list = Json::array();
    for (const auto& item : value) list.push_back(encode(item));
    return list;
  } else {
    Json object = Json::object();
    const T defaults{};
    for_each_field(value, [&](std::string_view name, const auto& field) { object[std::string(name)] = encode(field); });
    for_each_field(defaults, [&](std::string_view name, const auto& field) {
      if (object[std::string(name)] == encode(field)) object.erase(std::string(name));
    });
    return object;
  }
}

class Decoder {
 public:
  explicit Decoder(std::string_view origin) : origin_(origin) {}

  [[noreturn]] void damaged(std::string_view why) const {
    throw LaunchError(fmt::format("{} is damaged: {}\n  copy it again, or make it again with tw aot", origin_, why));
  }
  [[noreturn]] void too_new(std::string_view why) const {
    throw LaunchError(fmt::format(
        "{} is from a newer Tilewright: {}\n  upgrade the runtime, or make the bundle again with this version's tw aot",
        origin_, why));
  }

  template <class T>
  void read(const Json& json, std::string_view name, T& value) const {
    const auto expect = [&](bool holds) {
      if (!holds) damaged(fmt::format("its field \"{}\" has a value of the wrong type or size", name));
    };
    if constexpr (std::is_enum_v<T>) {
      expect(json.is_string());
      const Names names = names_of(value);
      const auto found = std::ranges::find(names, json.get<std::string>());
      if (found == names.end()) too_new(fmt::format("it uses the {} {}", name, json.dump()));
      value = static_cast<T>(found - names.begin());
    } else if constexpr (std::is_same_v<T, bool> || std::is_same_v<T, std::string>) {
      expect(std::is_same_v<T, bool> ? json.is_boolean() : json.is_string());
      value = json.get<T>();
    } else if constexpr (std::is_integral_v<T>) {
      expect(json.is_number_unsigned() ? std::in_range<T>(json.get<uint64_t>())
                                       : json.is_number_integer() && std::in_range<T>(json.get<int64_t>()));
      value = json.get<T>();
    } else if constexpr (is_vector<T>) {
      expect(json.is_array());
      for (const Json& item : json) read(item, name, value.emplace_back());
    } else {
      expect(json.is_object());
      for (auto item = json.begin(); item != json.end(); ++item) {
        bool known = false;
        for_each_field(value, [&](std::string_view field_name, auto& field) {
          if (field_name != item.key()) return;
          read(item.value(), field_name, field);
          known = true;
        });
        if (!known) too_new(fmt::format("it uses the field {}", Json(item.key()).dump()));
      }
    }
  }

 private:
  std::string_view origin_;
};

/// As `xxhsum -H3` prints it.
std::string checksum(std::string_view body) { return fmt::format("{:016x}", XXH3_64bits(body.data(), body.size())); }

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

}  // namespace

std::string encode_bundle(const BundleContents& contents) {
  const std::string body = encode(contents).dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + '\n';
  return fmt::format("{}{}\n{}\n{}", kMagic, kFormat, checksum(body), body);
}

BundleContents decode_bundle(std::string_view bytes, std::string_view origin) {
  const Decoder decoder(origin);
  if (!bytes.starts_with(kMagic))
    throw LaunchError(fmt::format("{} is not a bundle, or is damaged: it does not start with \"{}\"", origin, kMagic));
  const std::string_view number = take_line(bytes).substr(kMagic.size());
  int format = 0;
  if (std::from_chars(number.begin(), number.end(), format).ptr != number.end() || format < 1)
    decoder.damaged("its first line does not end with a version");
  if (format > kFormat) decoder.too_new(fmt::format("its format is {}, and this runtime reads {}", format, kFormat));
  if (const std::string_view stored = take_line(bytes); stored != checksum(bytes))
    decoder.damaged("its checksum is wrong");

  const Json json = Json::parse(bytes, nullptr, /*allow_exceptions=*/false);
  if (json.is_discarded()) decoder.damaged("it is not JSON");
  BundleContents contents;
  decoder.read(json, "bundle", contents);
  std::set<std::string_view> names;
  for (const StoredKernel& kernel : contents.kernels) {
    const std::string name = Json(kernel.name).dump();
    if (!names.insert(kernel.name).second) decoder.damaged(fmt::format("it has two kernels named {}", name));
    if (const std::string problem = find_inconsistency(kernel); !problem.empty())
      decoder.damaged(fmt::format("in kernel {}, {}", name, problem));
  }
  for (const RecordedKernel& kernel : contents.recorded)
    if (const std::string problem = find_inconsistency(kernel); !problem.empty())
      decoder.damaged(fmt::format("in kernel {}, {}", Json(kernel.name).dump(), problem));
  return contents;
}

}  // namespace tw::detail
