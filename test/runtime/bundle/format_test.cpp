// Bundles that are damaged, newer, or not those of the header.
#include <fmt/format.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <random>

#include "test/runtime/bundle/sample.h"

namespace tw::test {
namespace {

sample::Bundle open(const std::string& bytes) { return {bytes.data(), bytes.size()}; }

/// With the first `from` changed, and the checksum made right again.
std::string edited(std::string_view from, std::string_view to) {
  std::string body = stored_bytes();
  body.erase(0, body.find('{'));
  REQUIRE(body.find(from) != std::string::npos);
  body.replace(body.find(from), from.size(), to);
  return fmt::format("tilewright bundle 1\n{:016x}\n{}", XXH3_64bits(body.data(), body.size()), body);
}

TEST_CASE("the stored bundle uses every part of the format") {
  for (const char* field :
       {"tensor_maps", "cluster", "persistent", "messages", "dependent_launch", "choices", "fallback"})
    CHECK(stored_bytes().find(fmt::format("\"{}\":", field)) != std::string::npos);
}

TEST_CASE("a bundle that is cut short or has a bit flipped is refused") {
  const std::string whole = stored_bytes();
  std::mt19937 random(1);
  for (size_t trial = 0; trial < 100; ++trial) {
    const size_t at = trial < 50 ? trial : random() % whole.size();
    CAPTURE(at);
    CHECK_THROWS_WITH(open(whole.substr(0, at)), Contains("damaged"));
    std::string flipped = whole;
    flipped[at] = static_cast<char>(flipped[at] ^ 1 << random() % 8);
    CHECK_THROWS_WITH(open(flipped), Contains("damaged") || Contains("its format is"));
  }
  CHECK_THROWS_WITH(Bundle("absent.twb"), Contains("cannot read the bundle absent.twb"));
  CHECK_THROWS_WITH(Bundle(TW_BUNDLE_TEST_DIR "/kernels.cpp"), Contains("kernels.cpp is not a bundle"));
}

TEST_CASE("a newer format, field or value is named") {
  CHECK_THROWS_WITH(open("tilewright bundle 12\nanything"), Contains("newer Tilewright") && Contains("format is 12"));
  CHECK_THROWS_WITH(open(edited("\"entry\":", "\"teleports\":true,\"entry\":")),
                    Contains("newer Tilewright") && Contains("\"teleports\""));
  CHECK_THROWS_WITH(open(edited("\"multiply\"", "\"power\"")), Contains("newer Tilewright") && Contains("\"power\""));
}

TEST_CASE("a bundle with a right checksum and wrong contents is refused") {
  const auto [from, to] = GENERATE(table<std::string, std::string>({
      {"{", "["},
      {"\"constants\":[128]", "\"constants\":[128,1]"},
      {"\"constants\":[128]", "\"constants\":\"128\""},
      {"\"facts\":[", "\"facts\":[{},"},
      {"\"divisor\":16", "\"divisor\":256"},
      {"\"fallback\":0", "\"fallback\":1"},
      {"\"count\":2,\"element\":\"f32\"", "\"count\":6,\"element\":\"f32\""},
      {"\"element\":\"f32\"", "\"element\":\"f64\""},
      {"\"target\":\"sm_80\"", "\"target\":\"interp\""},
      {"\"name\":\"scale\"", "\"name\":\"sc ale\""},
      {R"("name":"scale")", R"("name":"apply")"},
      {R"("alias":1)", R"("alias":60000)"},
      {R"("divisor":16)", R"("divisor":0)"},
      {R"("divisor":16)", R"("divisor":12)"},
      {R"("alignment":4)", R"("alignment":3)"},
      {R"("element_bytes":6)", R"("element_bytes":-6)"},
      {R"("threads":32)", R"("threads":1025)"},
      {R"("target":"sm_80")", R"("target":"sm_-80")"},
      {R"("kinds":"f")", R"("kinds":"s")"},
      {R"("kinds":"f")", R"("kinds":"fffffffffffffffffffffffffffffffff")"},
      {R"("kinds":"f")", R"("kinds":"f","shape":[0])"},
      {R"("kinds":"f")", R"("kinds":"f","shape":[65536,65536])"},
      {R"("box":[16,16])", R"("box":[16])"},
      {R"("kind":"parameter","value":5)", R"("kind":"parameter","value":500)"},
      {R"("cluster":2)", R"("cluster":0)"},
  }));
  CAPTURE(to);
  CHECK_THROWS_WITH(open(edited(from, to)), Contains("is damaged"));
}

TEST_CASE("a header is refused by a bundle whose kernel has other types, or is not there") {
  const Device device = Device::open("sim");
  CHECK_THROWS_WITH(
      open(edited("\"element\":\"f32\"", "\"element\":\"i32\"")).scale(device, {1}, nullptr, nullptr, 1, 0, 128),
      Contains("it takes (i32*, const f32*, f32, i64, number), but the header says (f32*,"));
  CHECK_THROWS_WITH(
      open(edited("\"name\":\"scale\"", "\"name\":\"shrink\"")).scale(device, {1}, nullptr, nullptr, 1, 0, 128),
      Contains("kernel 'scale'") && Contains("no such kernel") && Contains("shrink"));
}

}  // namespace
}  // namespace tw::test
