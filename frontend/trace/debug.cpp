#include <llvm/ADT/StringExtras.h>
#include <tilewright/language/debug.h>

#include <charconv>
#include <cstdio>

#include "frontend/trace/conversion.h"
#include "runtime/launch/log_layout.h"

namespace tw::detail {
namespace {

using mlir::Value;
using tracer::Site;

constexpr std::size_t kMaxFieldDigits = 3;

std::string escape_braces(std::string_view text) {
  std::string escaped;
  for (const char character : text) escaped.append(character == '{' || character == '}' ? 2 : 1, character);
  return escaped;
}

std::string format_number(const std::string& field, long double number, Element element) {
  const DType type = element.dtype;
  if (element.is_pointer) return fmt::format(fmt::runtime(field), std::uint64_t{0});
  if (type == DType::boolean) return fmt::format(fmt::runtime(field), number != 0);
  if (type == DType::f64) return fmt::format(fmt::runtime(field), static_cast<double>(number));
  if (is_float(type)) return fmt::format(fmt::runtime(field), static_cast<float>(number));
  if (is_unsigned(type)) return fmt::format(fmt::runtime(field), static_cast<std::uint64_t>(number));
  return fmt::format(fmt::runtime(field), static_cast<std::int64_t>(number));
}

// A format in which the fields for plain values are filled in, and the tiles for the fields that are left.
class Message {
 public:
  Message(Site& site, std::string_view format, std::initializer_list<Shown> values, bool is_on_device)
      : site_(site), values_(values), is_shown_(values.size()), is_on_device_(is_on_device) {
    try {
      parse(format);
    } catch (const fmt::format_error& error) {
      site.fail("bad format {:?}: {}", format, error.what());
    }
    if (tiles.size() > log::kMaxValues) site.fail("a message shows at most {} tiles", log::kMaxValues);
  }

  std::string text;
  llvm::SmallVector<Value> tiles;
  llvm::SmallVector<bool> is_unsigned_tile;

 private:
  void parse(std::string_view rest) {
    while (!rest.empty()) {
      const char first = rest[0];
      if (first != '{' && first != '}') {
        text += first;
        rest.remove_prefix(1);
      } else if (rest.size() > 1 && rest[1] == first) {
        add_text(rest.substr(0, 1));
        rest.remove_prefix(2);
      } else {
        const std::size_t end = rest.find_first_of("{}", 1);
        if (first == '}' || end == std::string_view::npos || rest[end] == '{')
          throw fmt::format_error("a brace is unmatched or nested");
        add_field(rest.substr(1, end - 1));
        rest.remove_prefix(end + 1);
      }
    }
    // Values that the format does not mention follow it, so that ("x", x) prints what it seems to.
    for (std::size_t i = 0; i < values_.size(); ++i) {
      if (is_shown_[i]) continue;
      if (!text.empty() && text.back() != ' ') text += ' ';
      add_value(i, "{}");
    }
  }

  void add_field(std::string_view field) {
    const std::string_view name = field.substr(0, field.find(':')), specification = field.substr(name.size());
    std::size_t index = name.empty() ? next_++ : values_.size();
    if (!name.empty() && std::from_chars(name.begin(), name.end(), index).ptr != name.end())
      throw fmt::format_error("a field is named by its number");
    if (index >= values_.size()) throw fmt::format_error("it has more fields than there are values");
    std::size_t digits = 0;
    for (const char character : specification) {
      digits = llvm::isDigit(character) ? digits + 1 : 0;
      if (digits > kMaxFieldDigits) throw fmt::format_error("a width or precision has at most 3 digits");
    }
    add_value(index, fmt::format("{{{}}}", specification));
  }

  void add_value(std::size_t index, const std::string& field) {
    is_shown_[index] = true;
    const Shown& shown = values_[index];
    const auto add_formatted = [&](std::string_view value) { add_text(fmt::format(fmt::runtime(field), value)); };
    switch (shown.kind) {
      case Shown::Kind::number:
        return add_text(format_number(field, shown.value.number, shown.value.element));
      case Shown::Kind::text:
        return add_formatted(shown.text);
      case Shown::Kind::shape:
        return add_formatted(tracer::describe({shown.shape->begin(), shown.shape->end()}));
      case Shown::Kind::tile:
        break;
    }
    const Element element = shown.value.element;
    Value value = site_.use(shown.value);
    if (!is_on_device_)
      return add_formatted((element.is_pointer ? "ptr" : name_of(element.dtype)) +
                           tracer::describe(tracer::shape_of(value)));
    format_number(field, 0, element);
    if (element.is_pointer) value = tracer::bitcast(site_, value, site_.builder.getI64Type());
    text += element.is_pointer && field == "{}" ? "{:#x}" : field;
    tiles.push_back(value);
    is_unsigned_tile.push_back(is_unsigned(element.dtype));
  }

  void add_text(std::string_view plain) { text += is_on_device_ ? escape_braces(plain) : std::string(plain); }

  Site& site_;
  llvm::ArrayRef<Shown> values_;
  std::vector<bool> is_shown_;
  bool is_on_device_;
  std::size_t next_ = 0;
};

llvm::SmallVector<Value*> addresses_of(llvm::SmallVector<Value>& values) {
  return llvm::map_to_vector(values, [](Value& value) { return &value; });
}

}  // namespace

void op::trace_print(const FormatText& format, std::initializer_list<Shown> values) {
  Site site = Site::unrecorded(format.where);
  const std::string line = Message(site, format.text, values, false).text + "\n";
  if (site.tracer.prints) std::fwrite(line.data(), 1, line.size(), stdout);
}

void op::trace_fail(const FormatText& format, std::initializer_list<Shown> values) {
  Site site(format.where);
  const std::string text = Message(site, format.text, values, false).text;
  site.fail("assertion failed{}{}", text.empty() ? "" : ": ", text);
}

void build::device_print(const FormatText& format, std::initializer_list<Shown> values) {
  Site site(format.where);
  Message message(site, format.text, values, true);
  site.broadcast_together("print", addresses_of(message.tiles));
  site.create<tile::PrintOp>(message.text, message.tiles, message.is_unsigned_tile);
}

void build::device_assert(const Input& condition, std::string_view format, std::initializer_list<Shown> values,
                          Location where) {
  Site site(where);
  Value holds = site.use(condition);
  Message message(site, format, values, true);
  auto all = addresses_of(message.tiles);
  all.insert(all.begin(), &holds);
  site.broadcast_together("assert on", all);
  site.create<tile::AssertOp>(holds, message.text, message.tiles, message.is_unsigned_tile);
}

}  // namespace tw::detail
