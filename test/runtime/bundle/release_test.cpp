// Bundles as 0.2.0 stored them, with the fields that format 1 had gained by then.
#include "runtime/bundle/contents.h"
#include "test/runtime/bundle/release0.2/imported.twb.h"
#include "test/runtime/bundle/sample.h"

namespace tw::test {
namespace {

const std::string kFolder = TW_BUNDLE_TEST_DIR "/release0.2/";

TEST_CASE("the bundles of 0.2.0 open whole") {
  const auto [name, fields] = GENERATE(table<std::string, std::vector<std::string>>({
      {"imported.twb", {"reach", "guard", "limits"}},
      {"recorded.twb", {"recorded", "recorded_on", "answers", "assumptions", "accesses", "cooperative", "floats"}},
  }));
  const std::string stored = stored_bytes(kFolder + name);
  for (const std::string& field : fields) CHECK_THAT(stored, Contains('"' + field + "\":"));
  CHECK(detail::encode_bundle(detail::decode_bundle(stored, name)) == stored);
}

// Its TTIR stores `i * factor / 4` to `out[i]`, for the `i` below 8 where that is below 2^28.
TEST_CASE("a Triton kernel that 0.2.0 stored still wraps at 32 bits") {
  const imported::Bundle bundle(kFolder + "imported.twb");
  for (const Device& device : ptx_devices()) {
    for (const int32_t factor : {3, -5, (1 << 29) + 7}) {
      std::vector<int32_t> expected(8, -1);
      const auto out = device.upload(expected);
      for (int64_t i = 0; i < 8; ++i)
        if (const int32_t quarter = static_cast<int32_t>(i * factor) / 4; quarter < 1 << 28) expected[i] = quarter;
      bundle.quarters(device, {1}, out, factor);
      CHECK(out.download() == expected);
    }
  }
}

}  // namespace
}  // namespace tw::test
