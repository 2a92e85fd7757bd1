// `tw` and `tw-fuzz` as a user runs them.
#include <fmt/format.h>
#include <sys/wait.h>
#include <tilewright/target_info.h>

#include <catch2/catch.hpp>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace {

namespace fs = std::filesystem;
using Catch::Contains;
using Catch::StartsWith;

/// A folder to run commands in, with the programs that lie beside this one on the path.
class Shell {
 public:
  Shell() { REQUIRE(mkdtemp(folder_.data()) != nullptr); }
  ~Shell() { fs::remove_all(folder_); }
  Shell(const Shell&) = delete;
  Shell& operator=(const Shell&) = delete;

  void write(const char* name, const std::string& text) const { std::ofstream(fs::path(folder_) / name) << text; }

  int run(const std::string& command) {
    UNSCOPED_INFO(command);
    const std::string line = fmt::format("cd '{}' && PATH='{}':$PATH && {{ {}; }} >out 2>err", folder_,
                                         fs::read_symlink("/proc/self/exe").parent_path().string(), command);
    const int status = std::system(line.c_str());
    out = read("out");
    err = read("err");
    return WEXITSTATUS(status);
  }

  std::string out, err;

 private:
  std::string read(const char* name) const {
    std::ifstream file(fs::path(folder_) / name);
    return {std::istreambuf_iterator<char>(file), {}};
  }

  std::string folder_ = fs::temp_directory_path() / "tw-test-XXXXXX";
};

/// Stores an approximate exp of each element of its buffer, in place.
std::string exp_case(const char* tolerance) {
  return fmt::format(R"(// tw-fuzz case, version 1
// buffer: f32 64 moderate 1 0 {}
// pointer: 0 0
func.func @exp(%p: !tile.ptr) {{
  %i = tile.arange : tensor<64xi64>
  %base = tile.splat %p : tensor<64x!tile.ptr>
  %at = tile.add_ptr %base, %i scale 4 : tensor<64x!tile.ptr>
  %x = tile.load %at : tensor<64xf32>
  %y = math.exp %x fastmath<afn> : tensor<64xf32>
  tile.store %at, %y : tensor<64xf32>
  return
}})",
                     tolerance);
}

}  // namespace

TEST_CASE_METHOD(Shell, "tw list gives the kernels with their settings") {
  REQUIRE(run("tw list | tr -s ' '") == 0);
  CHECK_THAT(out,
             Contains("\nsoftmax rows=64 cols=1024 dtype=f32 The softmax") && Contains("\npaged_attention batch="));
  REQUIRE(run("tw list gelu") == 0);
  CHECK_THAT(out, StartsWith("gelu(out, x, form='erf')") && Contains("form=erf|tanh"));
}

TEST_CASE_METHOD(Shell, "the first nine kernels keep their names and settings") {
  for (const std::string kernel :
       {"copy n=9", "relu_add n=9", "transpose rows=3 cols=5", "softmax rows=3 cols=5", "layer_norm rows=3 cols=5",
        "masked_mean rows=3 cols=5", "cumsum rows=3 cols=5", "matmul m=3 n=4 k=5",
        "attention batch=2 heads=1 n=5 head_size=16 causal=0 window=2"}) {
    CHECK(run(fmt::format("tw run {} dtype=f16 --device interp", kernel)) == 0);
    CHECK_THAT(out, StartsWith(kernel + " dtype=f16") && Contains("on interp: right"));
  }
  CHECK(run("tw run matmul m=0 n=3 k=5 dtype=tf32 --device interp") == 0);
}

TEST_CASE_METHOD(Shell, "tw dump prints the main kernel of every entry") {
  REQUIRE(run("tw list | sed '/^$/,$d' | cut -d' ' -f1") == 0);
  std::istringstream names(out);
  for (std::string name; names >> name;) {
    CHECK(run(fmt::format("tw dump {} --stage tile | grep -o 'func.func @[a-z_0-9]*'", name)) == 0);
    for (const char* helper : {"_join", "_pack", "merge", "add_shares", "next_step"})
      CHECK_THAT(out, !Contains(helper));
  }
}

TEST_CASE_METHOD(Shell, "tw run reports accesses on sim") {
  CHECK(run("tw run softmax rows=2 --device sim --report --no-race-checks") == 0);
  CHECK_THAT(out, Contains("on sim:unchecked: right") && Contains("softmax.cpp:"));
}

TEST_CASE_METHOD(Shell, "tw dump prints each stage") {
  for (const auto& [stage, mark] :
       {std::pair{"tile", "tile.dot"}, {"tgpu", "tgpu."}, {"llvm", "define "}, {"ptx", ".target sm_80"}}) {
    // Far more memory than there is.
    CHECK(run(fmt::format("tw dump matmul m=1000000 n=1000000 --stage {} --target sm_80", stage)) == 0);
    CHECK_THAT(out, Contains(mark));
  }
  for (const char* stage : {"tile", "tgpu"}) {
    CHECK(run(fmt::format("tw dump softmax --stage {} > k.mlir && tw dump k.mlir --stage ptx", stage)) == 0);
    CHECK_THAT(out, Contains(".target sm_90a"));
  }
}

TEST_CASE_METHOD(Shell, "tw dump prints the kernels of a program, and nothing else") {
  CHECK(run("tw dump --stage ptx --target sm_80 -- tw run copy n=8 --device interp") == 0);
  CHECK_THAT(out, Contains(".target sm_80") && !Contains("right in"));
  CHECK_THAT(err, Contains("right in"));
}

TEST_CASE_METHOD(Shell, "tw dump and tw explain take every target") {
  for (const tw::TargetInfo& target : tw::gpu_targets()) {
    CHECK(run(fmt::format("tw dump copy --stage ptx --target {}", target.name)) == 0);
    CHECK_THAT(out, Contains(fmt::format(".target {}\n", target.name)));
    CHECK(run(fmt::format("tw explain copy n=8 --target {} -o page.html && cat page.html", target.name)) == 0);
    CHECK_THAT(out, Contains(fmt::format(".target {}\\n", target.name)) && Contains(R"("kind":"global store")"));
  }
  // The library plans for the target's own shared memory.
  CHECK(run("tw dump matmul m=4096 n=4096 k=4096 --stage ptx --target sm_86") == 0);
}

TEST_CASE_METHOD(Shell, "no command writes over one of its inputs") {
  write("source.cpp", "the source\n");
  write("k.mlir",
        "func.func @k(%p: !tile.ptr) {\n  %x = tile.load %p : f32 loc(\"source.cpp\":1:1)\n"
        "  tile.store %p, %x : f32\n  return\n}\n");
  write("script", "#!/bin/sh\ntw run copy n=8 --device interp\n");
  REQUIRE(run("chmod +x script && ln -s k.mlir soft && ln k.mlir hard && mkdir bin && cp script bin/on-path") == 0);
  const auto [command, input] = GENERATE(table<std::string, std::string>({
      {"tw explain k.mlir -o k.mlir", "k.mlir"},
      {"tw explain k.mlir -o $PWD/bin/../k.mlir", "k.mlir"},
      {"tw explain k.mlir -o missing/../k.mlir", "k.mlir"},
      {"tw explain k.mlir -o soft", "k.mlir"},
      {"tw explain k.mlir -o hard", "k.mlir"},
      {"tw explain k.mlir -o source.cpp", "source.cpp"},
      {"tw explain -o script -- ./script", "script"},
      {"tw explain -o script -- sh script", "script"},
      {"tw explain -o source.cpp -- ./script --data=source.cpp", "source.cpp"},
      {"PATH=$PWD/bin:$PATH tw explain -o bin/on-path -- on-path", "bin/on-path"},
      {"tw dump k.mlir --stage ptx >> k.mlir", "k.mlir"},
  }));
  REQUIRE(run("cp " + input + " saved") == 0);
  CHECK(run(command) == 2);
  CHECK_THAT(err, Contains("is the same file as the input"));
  CHECK(run("cmp saved " + input) == 0);
}

TEST_CASE_METHOD(Shell, "a failed tw explain leaves the old page whole") {
  write("bad.mlir", "nothing");
  write("page.html", "old");
  // The last has room for the kernel's description, but not for the page.
  for (const char* command : {"tw explain bad.mlir -o page.html", "tw explain -o page.html -- false",
                              "(ulimit -f 40 && tw explain k.mlir -o page.html)"}) {
    write("k.mlir", "func.func @k() {\n  return\n}\n");
    CHECK(run(command) == 1);
    CHECK(run("cat page.html*") == 0);
    CHECK(out == "old");
  }
  CHECK(run("tw explain k.mlir -o page.html && grep -q DOCTYPE page.html") == 0);
}

TEST_CASE_METHOD(Shell, "a usage error exits with 2, and any other failure with 1") {
  write("bad.mlir", "func.func @k() {\n  tile.nothing\n}");
  const auto [command, status, message] = GENERATE(table<std::string, int, std::string>({
      {"tw", 2, "a command is needed"},
      {"tw frobnicate", 2, "frobnicate"},
      {"tw run", 2, "kernel is required"},
      {"tw run sofmax", 2, "no kernel 'sofmax'; it has copy"},
      {"tw run softmax n=3", 2, "no parameter 'n'; it has rows, cols"},
      {"tw run softmax rows", 2, "name=value"},
      {"tw run softmax rows=-1", 2, "rows must be a whole number"},
      {"tw run softmax rows=1e3", 2, "not '1e3'"},
      {"tw run softmax rows=4000000000 cols=4000000000", 2, "rows times cols"},
      {"tw run softmax dtype=tf32", 2, "no dtype 'tf32'"},
      {"tw run gelu form=exact", 2, "no form 'exact'; it has erf, tanh"},
      {"tw run sample top_p=most", 2, "top_p must be a finite number"},
      {"tw run quantized_matvec k=33", 2, "k must be a multiple of 32"},
      {"tw run paged_attention page_size=0", 2, "page_size must be a whole number from 1"},
      {"tw dump matmul m=99999 n=99999 batch=99999 --stage ptx", 2, "these sizes call for"},
      {"tw run softmax --device tpu", 2, "tpu"},
      {"tw run softmax --device interp --report", 2, "needs --device sim"},
      {"tw run softmax -- x", 2, "only these commands"},
      {"tw dump softmax", 2, "--stage is required"},
      {"tw dump softmax --stage sass", 2, "sass"},
      {"tw dump softmax --stage ptx --target sm_50", 2, "sm_50"},
      {"tw dump --stage ptx", 2, "name a library kernel"},
      {"tw dump --stage ptx --", 2, "PROGRAM"},
      {"tw dump --stage ptx /bin/sh", 2, "with `-- PROGRAM`"},
      {"tw profile ./app", 2, "'./app' was not expected: end the line with `-- PROGRAM"},
      {"tw profile --ouput x -- true", 2, "'--ouput' was not expected"},
      {"tw run softmax warps=33 --device interp", 1, "33"},
      {"tw dump missing.mlir --stage ptx", 1, "cannot read missing.mlir"},
      {"tw dump bad.mlir --stage ptx", 1, "bad.mlir:2"},
      {"tw dump --stage ptx -- ./missing", 1, "cannot run ./missing"},
      {"tw dump --stage ptx -- false", 1, "exited with 1"},
      {"tw dump --stage ptx -- true", 1, "compiled no kernel"},
      {"tw list > /dev/full", 1, "cannot write"},
      {"tw-fuzz --count -1", 2, "--count"},
      {"tw-fuzz --device tpu", 2, "tpu"},
  }));
  CHECK(run(command) == status);
  CHECK_THAT(err, Contains(message));
}

TEST_CASE_METHOD(Shell, "tw-fuzz replays a case, and fails on a difference") {
  write("loose.mlir", exp_case("0.01"));
  CHECK(run("tw-fuzz loose.mlir") == 0);
  write("strict.mlir", exp_case("0"));
  CHECK(run("tw-fuzz strict.mlir") == 1);
  CHECK_THAT(out, StartsWith("strict.mlir: different: in buffer 0"));
  write("garbled.mlir", exp_case("x"));
  CHECK(run("tw-fuzz garbled.mlir") == 1);
  CHECK_THAT(out, Contains("line 2"));
}

namespace {

/// As Triton prints it, less the locations.
constexpr const char* kTtir = R"(module {
  tt.func public @twice(%x: !tt.ptr<f32> {tt.divisibility = 16 : i32}) attributes {noinline = false} {
    %i = tt.make_range {end = 1024 : i32, start = 0 : i32} : tensor<1024xi32>
    %base = tt.splat %x : !tt.ptr<f32> -> tensor<1024x!tt.ptr<f32>>
    %at = tt.addptr %base, %i : tensor<1024x!tt.ptr<f32>>, tensor<1024xi32>
    %old = tt.load %at : tensor<1024x!tt.ptr<f32>>
    %new = arith.addf %old, %old : tensor<1024xf32>
    tt.store %at, %new : tensor<1024x!tt.ptr<f32>>
    tt.return
  }
}
)";

}  // namespace

TEST_CASE_METHOD(Shell, "tw takes Triton's TTIR, with the options beside it") {
  write("twice.ttir", kTtir);
  write("twice.json", R"({"num_warps": 8})");
  REQUIRE(run("tw dump twice.ttir --stage ptx") == 0);
  CHECK_THAT(out, Contains("ntid 256") && Contains("ld.global.v4"));
  REQUIRE(run("tw dump twice.ttir num_warps=2 --stage ptx") == 0);
  CHECK_THAT(out, Contains("ntid 64"));
  CHECK(run(R"(sed 's/$/\r/' twice.ttir > crlf.ttir && tw dump crlf.ttir --stage tile)") == 0);
  CHECK(run("tw explain twice.ttir -o page.html") == 0);
  REQUIRE(run("tw aot twice.ttir -o kernels.twb && tw aot --list kernels.twb") == 0);
  CHECK_THAT(out, Contains("twice(f32*)") && Contains("x%16") && Contains("general"));
}

TEST_CASE_METHOD(Shell, "TTIR that is malformed or unknown is an error with its line") {
  write("twice.ttir", kTtir);
  const auto [edit, message] = GENERATE(table<std::string, std::string>({
      {"s/arith.addf/tt.novel/", "tt.novel"},
      {"s/%old, %old/%old, %none/", "%none"},
      {"s/%old, %old/%old, %i/", "bad.ttir:7"},
      {"s/%old, %old/%old/", "bad.ttir:7"},
      {"8,$d", "bad.ttir:"},
      {"d", "bad.ttir"},
  }));
  CHECK(run(fmt::format("sed '{}' twice.ttir > bad.ttir && tw dump bad.ttir --stage ptx", edit)) == 1);
  CHECK_THAT(err, Contains(message));
}
