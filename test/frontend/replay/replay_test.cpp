// Programs that are recorded with `tw aot`, and then run with no compiler.
#include <fmt/format.h>

#include <regex>

#include "runtime/bundle/contents.h"
#include "test/runtime/support.h"

namespace tw::test {
namespace {

/// Runs the test programs on `sim`, with the bundle of one recording.
struct Recorded : TemporaryFolder {
  std::string bundle = path / "recorded.twb";
  ScopedVariable device{"TW_DEVICE", "sim"}, variable{"TW_BUNDLE", bundle};

  std::string record(const std::string& command, const std::string& options = "") const {
    const std::string output =
        output_of(fmt::format("./tw aot -o \"$TW_BUNDLE\" {} -- ./{} && echo recorded", options, command));
    REQUIRE_THAT(output, Catch::EndsWith("recorded\n"));
    return output.substr(0, output.rfind("recorded\n"));
  }
};

std::vector<std::string> matches_of(const std::string& pattern, const std::string& text) {
  const std::regex expression(pattern);
  return {std::sregex_token_iterator(text.begin(), text.end(), expression, 1), std::sregex_token_iterator()};
}

TEST_CASE("one call prepares every prompt length of Llama 3 8B, in a few dozen kernels") {
  const FreshCache cache;
  const std::string cold = output_of("TW_DEVICE=sim ./small_model 8b prepare=4096");
  CAPTURE(cold);
  const auto counts = matches_of("(\\d+) kernels", cold);
  REQUIRE(counts.size() == 1);
  CHECK(std::stoi(counts[0]) <= 60);
  CHECK_THAT(output_of("TW_DEVICE=sim ./small_model 8b prepare=4096"), Contains(counts[0] + " kernels, 0 compiled"));
}

TEST_CASE_METHOD(Recorded,
                 "a recorded model gives the same bits with no compiler, at lengths that were only prepared") {
  const std::string runs = " run=1 run=16 run=27 run=70";
  const std::string compiled = output_of("./small_model tiny prepare=80" + runs);
  CHECK(matches_of("(hash \\w+), 0 compiled, 0 from the disk cache", compiled).size() == 4);
  record("small_model tiny prepare=80");
  const std::string bundled = output_of("./small_model_aot tiny" + runs);
  CAPTURE(compiled, bundled);
  CHECK(matches_of("(hash \\w+), 0 compiled, 0 from the disk cache", bundled) == matches_of("(hash \\w+)", compiled));
  CHECK_THAT(output_of("./small_model_aot tiny prepare=80"), Contains(" kernels, 0 compiled, 0 from the disk cache"));

  record("small_model tiny prepare=16");
  CHECK_THAT(output_of("./small_model_aot tiny run=70"),
             Contains("kernel 'matmul': the bundle " + bundle) && Contains("sm_90a with 132 multiprocessors") &&
                 Contains("tiles for other sizes") && Contains("record it again") && Contains("70x64"));
}

TEST_CASE_METHOD(Recorded, "a card with fewer multiprocessors is recorded without that card") {
  const std::string on_small_card = "env TW_DEVICE=sim:sm_89:sms=24 ./small_model";
  record("small_model 8b prepare=4096", "--target sm_89");
  CHECK_THAT(output_of(on_small_card + "_aot 8b prepare=4096"), Contains("recorded on sm_89 with 128 multiprocessors"));
  CHECK_THAT(output_of("./tw aot -o \"$TW_BUNDLE\" -- " + on_small_card + " 8b prepare=4096"), Contains(" kernels"));
  CHECK_THAT(output_of(on_small_card + "_aot 8b prepare=4096"), Contains(" kernels, 0 compiled"));
}

TEST_CASE_METHOD(Recorded, "every kernel of the library is found again") {
  const std::string compiled = record("whole_library"), bundled = output_of("./whole_library_aot");
  REQUIRE_THAT(compiled, Contains("\nattention: ") && !Contains("error") && Catch::EndsWith("\ncompiled\n"));
  CHECK_THAT(bundled, Catch::EndsWith("\nbundled\n"));
  const auto expected = matches_of("(.*:.*)\n", compiled), found = matches_of("(.*:.*)\n", bundled);
  REQUIRE(found.size() == expected.size());
  for (size_t i = 0; i < found.size(); ++i)
    CHECK_THAT(found[i], Catch::Equals(expected[i]) || Contains("tw::Backward needs the compiler"));
}

TEST_CASE("libtilewright_aot has the whole language and library, and no LLVM") {
  // The library's functions, and the ops of the language.
  const ScopedVariable headers("HEADERS", TW_FRONTEND_HEADERS);
  const auto exports = [](const std::string& library) {
    return output_of(
        R"(ops=$(grep -ohP 'TW_API .*?\K\w+(?=\()' "$HEADERS"/language/*.h "$HEADERS"/detail/operators.h "$HEADERS"/vjp.h | paste -sd'|'); )"
        "nm -DC --defined-only ../lib/" +
        library + R"sh( | cut -c20- | grep -E "^tw::(kernels::|(detail::op::)?($ops)\()" | sort)sh");
  };
  CHECK_THAT(exports("libtilewright.so"),
             Contains("op::binary(") && Contains("tw::randn(") && Contains("kernels::softmax("));
  CHECK(exports("libtilewright_aot.so") == exports("libtilewright.so"));
  CHECK_THAT(output_of("ldd small_model_aot"), Contains("libtilewright_aot.so") && !Contains("libtilewright.so"));
  CHECK(output_of("nm -C ../lib/libtilewright_aot.so | grep -cE '(llvm|mlir)::'") == "0\n");
#ifndef TW_SANITIZE
  CHECK(std::stoll(output_of("stat -Lc %s ../lib/libtilewright_aot.so")) < 10'000'000);
#endif
}

TEST_CASE_METHOD(Recorded, "a kernel never gets the code of another, however the two differ") {
  const auto [step, first, second] = GENERATE(table<std::string, std::string, std::string>(
      {{"template", "16", "32"}, {"function", "240", "1240"}, {"capture", "16", "32"}, {"assignment", "544", "16"}}));
  const std::string both = fmt::format("{0}=1 {0}=2", step),
                    expected = fmt::format("{0} {1}\n{0} {2}\n", step, first, second);
  record(fmt::format("own_kernels {}=1", step));
  CHECK_THAT(output_of("./own_kernels_aot " + both), Catch::StartsWith(step + " " + first + "\n") &&
                                                         Contains("own_kernels.cpp:") &&
                                                         Contains("has this kernel only for other"));
  record("own_kernels " + both);
  CHECK(output_of("./own_kernels_aot " + both) == expected);
}

TEST_CASE_METHOD(Recorded, "a global that a kernel reads must have its recorded value") {
  record("own_kernels global=3");
  CHECK(output_of("./own_kernels_aot global=3 global=3") == "global 48\nglobal 48\n");
  CHECK_THAT(output_of("./own_kernels_aot global=4"), Contains("a value that it reads"));
  CHECK_THAT(output_of("./own_kernels_aot global=3 global=4"), Contains("has changed since its first launch"));
}

TEST_CASE_METHOD(Recorded, "control flow, combiners and a user's epilogue are recorded") {
  record("own_kernels control=1 epilogue=1");
  // x ends as 2, 4, ..., 32, and each lane adds 32 + 2 + 16 to the negative of one of those.
  CHECK(output_of("./own_kernels_aot control=2 epilogue=4") == "control 528\nepilogue 320\n");
}

TEST_CASE_METHOD(Recorded, "a kernel that differentiates a function is recorded") {
  record("own_kernels gradient=1");
  // At 3, the square's gradient is 6 and the rule's is 7.
  CHECK_THAT(output_of("./own_kernels_aot gradient=1 gradient=2"),
             Catch::StartsWith("gradient 144\n") && Contains("only for other"));
  record("own_kernels gradient=1 gradient=2");
  CHECK(output_of("./own_kernels_aot gradient=1 gradient=2") == "gradient 144\ngradient 160\n");
}

TEST_CASE_METHOD(Recorded, "an autotuner chooses among the configs that were recorded") {
  record("own_kernels tuned=2");
  CHECK(output_of("./own_kernels_aot tuned=2 tuned=4") == "tuned 16\ntuned 16\n");
}

TEST_CASE_METHOD(Recorded, "a call that the bundle lacks is told what differs") {
  record("own_kernels count=8", "--target sm_86");
  CHECK(output_of("TW_DEVICE=sim:sm_89 ./own_kernels_aot count=8 count=16") == "count 8\ncount 16\n");
  CHECK_THAT(output_of("./own_kernels_aot count=7"), Contains("argument 2 is not a multiple of 8"));
  CHECK_THAT(output_of("./own_kernels_aot warps=2"), Contains("with the options warps=4, but not with warps=2"));
  CHECK_THAT(output_of("TW_DEVICE=sim:sm_80 ./own_kernels_aot count=8"), Contains("for sm_86, but not for sm_80"));
  CHECK_THAT(output_of("./own_kernels_aot template=1"), Contains("does not have this kernel"));
  CHECK_THAT(output_of("./own_kernels_aot endless=1"), Contains("does not have this kernel"));
}

TEST_CASE_METHOD(Recorded, "a launch needs no general variant to stand in, whatever the compile policy") {
  record("own_kernels count=8");
  CHECK(output_of("./own_kernels_aot background count=8 count=16") == "count 8\ncount 16\n");
}

TEST_CASE_METHOD(Recorded, "a program finds its bundles by name, or beside itself") {
  const ScopedVariable folder("FOLDER", path);
  CHECK_THAT(output_of("./own_kernels_aot count=8"), Contains("cannot read the bundle " + bundle));
  record("own_kernels bundle=missing.twb count=8");
  fs::rename(bundle, path / "copy.twb");
  record("own_kernels template=2");
  CHECK(output_of(R"(./own_kernels_aot bundle="$FOLDER/copy.twb" bundle="$TW_BUNDLE" count=8 template=2)") ==
        "count 8\ntemplate 32\n");
  CHECK(
      output_of(
          R"(cp own_kernels_aot "$FOLDER/copy" && TW_BUNDLE= LD_LIBRARY_PATH="../lib:$LD_LIBRARY_PATH" "$FOLDER/copy" count=8)") ==
      "count 8\n");
  CHECK(
      output_of(
          R"(./tw aot "$FOLDER/copy.twb" "$TW_BUNDLE" -o "$FOLDER/both.twb" && ./own_kernels_aot bundle="$FOLDER/both.twb" count=8 template=2)") ==
      "count 8\ntemplate 32\n");
  CHECK_THAT(output_of(R"(./tw aot --list "$FOLDER/both.twb")"),
             Contains("sm_90a count_up") && Contains("sm_90a template"));
}

TEST_CASE_METHOD(Recorded, "a recording has what was still queued at the exit, and is the same each time") {
  const ScopedVariable no_cache("TW_CACHE_SIZE", "0");
  record("own_kernels queue=16");
  CHECK(output_of("./own_kernels_aot warps=1 warps=16") == "warps 16\nwarps 16\n");
  const std::string first = contents_of(bundle);
  record("own_kernels queue=16");
  CHECK((contents_of(bundle) == first));
}

TEST_CASE_METHOD(Recorded, "a recording that fails leaves the old bundle") {
  record("own_kernels count=8");
  const std::string before = contents_of(bundle);
  const auto [arguments, message] = GENERATE(table<std::string, std::string>(
      {{"-- ./own_kernels count=8 warps=99", "exited with 1"},
       {"-- ./own_kernels_aot count=8", "it must link libtilewright"},
       {"-- env TW_DEVICE=interp ./own_kernels count=8", "on a GPU or on sim"},
       {"--target sm_80 -- env TW_DEVICE=sim ./own_kernels count=8", "nothing for sm_80"},
       {R"(-- sh -c ': >"$TW_RECORD/unfinished"')", "ended before all its kernels were recorded"},
       {R"("$TW_BUNDLE" -- ./own_kernels count=8)", "input"},
       {"--", "-- PROGRAM"}}));
  CHECK_THAT(output_of("./tw aot -o \"$TW_BUNDLE\" " + arguments), Contains(message));
  CHECK((contents_of(bundle) == before));
}

TEST_CASE_METHOD(Recorded, "a recorded kernel that a launch could not rely on is refused") {
  record("own_kernels count=8");
  detail::BundleContents contents = detail::decode_bundle(contents_of(bundle), bundle);
  detail::RecordedKernel& kernel = contents.recorded.at(0);
  SECTION("no variant") { kernel.variants.clear(); }
  SECTION("a stride past the arguments") { kernel.strides = {2}; }
  SECTION("too few assumptions") { kernel.variants[0].assumptions.pop_back(); }
  SECTION("no threads") { kernel.variants[0].image.threads = 0; }
  std::ofstream(bundle) << detail::encode_bundle(contents);
  CHECK_THAT(output_of("./own_kernels_aot count=8"), Contains("is damaged: in kernel \"count_up\""));
}

}  // namespace
}  // namespace tw::test
