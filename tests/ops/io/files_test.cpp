#ifndef _WIN32
#include <sys/resource.h>
#endif

#include <csignal>
#include <random>
#include <thread>

#include "tests/support/fixtures.h"
#include "tests/support/testing.h"

namespace reel::test {
namespace {

REEL_DEVICE_SUITE(Files);

Tensor npy_from(const std::string& bytes) {
  return load_npy(ScratchFolder().write("a.npy", bytes));
}
Tensor npy(const std::string& name) { return npy_from(fixture("npy/" + name + ".npy")); }
Tensor six_values(DType dtype) { return tensor({0, 1, 2, 3, 4, 100}, {2, 3}, {dtype}); }

std::string npy_bytes(const std::string& header) {
  return std::string("\x93NUMPY\1\0", 8) + static_cast<char>(header.size()) + '\0' + header;
}

void load_header(const std::string& header, size_t data_bytes) {
  std::string bytes(8, '\0');
  bytes[0] = static_cast<char>(header.size());
  load_safetensors(ScratchFolder().write("a", bytes + header + std::string(data_bytes, '\0')));
}

TEST(HostFiles, OpenWhatNumPyWrites) {
  using enum DType;
  const std::map<DType, std::vector<std::string>> names{
      {Int32, {"i1", "u1", "u2", "big_i2", "fortran"}},
      {Int64, {"u4", "u8", "big_i8", "version2", "version3"}},
      {Float32, {"f2", "f4", "big_f2"}},
      {Float64, {"big_f8"}},
      {Complex64, {"c8"}},
      {Complex128, {"big_c16"}}};
  for (const auto& [dtype, files] : names) {
    for (const std::string& name : files)
      EXPECT_TRUE(identical(npy(name), six_values(dtype))) << name;
  }
  EXPECT_TRUE(identical(npy("bool"), six_values(Int32) > 2));
  EXPECT_TRUE(identical(npy("scalar"), full({}, -2.5, {Float64})));
  EXPECT_EQ(npy("empty").shape(), Shape({2, 0}));
  EXPECT_TRUE(holds(npy("halves"), {-1.5, 0x1p-24, 65504, INFINITY, NAN}));

  const NamedTensors tensors = fixture_tensors("python.safetensors", Device::cpu());
  EXPECT_EQ(tensors.size(), 8);
  for (const auto& [name, values] : tensors)
    EXPECT_TRUE(close(values, six_values(Int32), 0)) << name;
  EXPECT_EQ(tensors.at("bfloat16").dtype(), Float32);
}

TEST(HostFiles, AreRefusedWithTheCause) {
  const int64_t allocations = memory_stats(Device::cpu()).allocations;
  EXPECT_ERROR("object array", npy("object"));
  EXPECT_ERROR("structured array", npy("structured"));
  EXPECT_ERROR("no dtype for '<U1'", npy("text"));
  EXPECT_ERROR("No such file", load_npy(ScratchFolder() / "missing.npy"));
  EXPECT_ERROR("not a regular file", load_safetensors(ScratchFolder() / ""));
  EXPECT_ERROR("not an .npy file", npy_from("RIFF and so on"));
  EXPECT_ERROR("truncated", npy_from(""));
  const std::string start = "{'descr': '<f8', 'fortran_order': False, 'shape': ";
  EXPECT_ERROR("truncated: shape [1000000000] needs 8000000000 bytes, and 0",
               npy_from(npy_bytes(start + "(1000000000,)}")));
  EXPECT_ERROR("more than 2^48", npy_from(npy_bytes(start + "(4294967296, 4294967296)}")));
  EXPECT_ERROR("expected a size", npy_from(npy_bytes(start + "(-1,)}")));
  const std::string entry = R"({"dtype":"F32","shape":[2],"data_offsets":[0,8]})";
  EXPECT_ERROR("truncated", load_header("{\"a\":" + entry + "}", 7));
  EXPECT_ERROR("overlaps", load_header("{\"a\":" + entry + ",\"b\":" + entry + "}", 8));
  EXPECT_ERROR("do not span",
               load_header(R"({"a":{"dtype":"F32","shape":[999999999],"data_offsets":[0,8]}})", 8));
  EXPECT_ERROR("not a JSON object", load_header("[[[[[[[[[[[[[[[[", 0));
  EXPECT_EQ(memory_stats(Device::cpu()).allocations, allocations);
  EXPECT_ERROR("too large for Int64", npy("huge_u8"));
}

// Anything but a result or a reel::Error fails, and the sanitized build watches memory.
TEST(HostFiles, SurviveMutations) {
  const ScratchFolder folder;
  std::mt19937 engine(1);
  const std::string likely = "0123456789-.,:[](){}\"' e\xff";
  int refused = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    std::string bytes = fixture(trial % 2 == 0   ? "python.safetensors"
                                : trial % 4 == 1 ? "npy/fortran.npy"
                                                 : "npy/big_c16.npy");
    for (unsigned edits = 1 + engine() % 3; edits > 0; --edits)
      bytes[engine() % bytes.size()] =
          engine() % 4 != 0 ? likely[engine() % likely.size()] : static_cast<char>(engine());
    if (engine() % 8 == 0) bytes.resize(engine() % bytes.size());
    const auto path = folder.write("mutant", bytes);
    refused += throws([&] { trial % 2 == 0 ? (void)load_safetensors(path) : (void)load_npy(path); },
                      "cannot read")
                   ? 1
                   : 0;
  }
  EXPECT_GT(refused, 1500);
  EXPECT_LT(refused, 3000);
}

TEST_P(Files, KeepEveryDTypeAndName) {
  const ScratchFolder folder;
  NamedTensors tensors{{"", zeros({0, 3}, f32())}, {"\"\\\n é [[[[[[[[[[", full({}, 1, f64())}};
  for (int index = 0; index <= static_cast<int>(DType::Complex128); ++index)
    tensors[std::to_string(index)] = cast(
        transpose(randn({3, 5}, {DType::Complex128, device}) * 9, 0, 1), static_cast<DType>(index));
  save_safetensors(folder / "all", tensors);
  const NamedTensors loaded = load_safetensors(folder / "all", device);
  EXPECT_EQ(loaded.size(), tensors.size());
  for (const auto& [name, values] : tensors) {
    save_npy(folder / "one", values);
    EXPECT_TRUE(identical(load_npy(folder / "one", device), values));
    EXPECT_TRUE(identical(loaded.at(name), values));
    EXPECT_EQ(loaded.at(name).device(), device);
  }
  EXPECT_ERROR("not valid UTF-8", save_safetensors(folder / "all", {{"\xff", make({1})}}));
  EXPECT_ERROR("No such file or directory", save_npy(folder / "below/one", make({1})));

  save_npy(folder / "one", cast(six_values(DType::Int32), DType::Float32));
  EXPECT_EQ(folder.read("one").substr(128), fixture("npy/f4.npy").substr(128));
  EXPECT_EQ(folder.read("one").substr(0, 65), fixture("npy/f4.npy").substr(0, 65));
}

#ifndef _WIN32
// A file size limit stands in for a full disk, and its signal for a kill in mid-write.
TEST(HostFilesDeathTest, AFailedSaveLeavesTheOldFileWhole) {
  GTEST_FLAG_SET(death_test_style, "fast");
  const ScratchFolder folder;
  save_safetensors(folder / "old", {{"a", ones({3})}});
  const std::string before = folder.read("old");
  const NamedTensors large{{"a", ones({20000})}};
  const auto save_under_limit = [&](void (*handler)(int)) {
    const rlimit limit{4096, 4096}, no_core{0, 0};
    setrlimit(RLIMIT_FSIZE, &limit);
    setrlimit(RLIMIT_CORE, &no_core);
    std::signal(SIGXFSZ, handler);
    _exit(throws([&] { save_safetensors(folder / "old", large); }, "File too large") ? 0 : 1);
  };
  EXPECT_EXIT(save_under_limit(SIG_IGN), ::testing::ExitedWithCode(0), "");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder / ""), {}), 1);
  EXPECT_EXIT(save_under_limit(SIG_DFL), ::testing::KilledBySignal(SIGXFSZ), "");
  EXPECT_EQ(folder.read("old"), before);

  // A killed writer leaves its draft. The next save of that file removes it, and no other's.
  const auto files = [&] {
    return std::distance(std::filesystem::directory_iterator(folder / ""), {});
  };
  EXPECT_EXIT(save_under_limit(SIG_DFL), ::testing::KilledBySignal(SIGXFSZ), "");
  EXPECT_EQ(files(), 2);
  save_npy(folder / std::string(255, 'n'), ones({1}));
  EXPECT_EQ(files(), 3);
  save_safetensors(folder / "old", large);
  EXPECT_EQ(files(), 2);
}
#endif

TEST(HostFiles, WritersOfOneFileLeaveItWhole) {
  const ScratchFolder folder;
  const std::filesystem::path path = folder / "" / u8"gr\u00F6\u00DFe \u97F3";
  const auto save = [&] {
    for (int i = 0; i < 20; ++i) save_safetensors(path, {{"a", ones({20000})}});
  };
  std::thread writers[] = {std::thread(save), std::thread(save), std::thread(save)};
  for (std::thread& writer : writers) writer.join();
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder / ""), {}), 1);
  EXPECT_TRUE(holds(sum(load_safetensors(path).at("a")), {20000}));
  EXPECT_ERROR("e \xE9\x9F\xB3", load_npy(path));
}

// What fixtures/checkpoint-0.1.safetensors holds: this run after five steps.
struct Training {
  NamedTensors weights;
  Adam adam;
  std::function<Tensor()> step;

  explicit Training(Options options)
      : weights{{"b", parameter(tensor({0.2, 0.1}, options))},
                {"a", parameter(tensor({1.0, -0.5}, options))}},
        adam({weights["b"], weights["a"]}, {.lr = 0.01}),
        step(graphed([this, options] {
          Tape tape;
          const Tensor x = randn({2, 64}, options);
          auto loss = mse_loss(lfilter(weights["b"], weights["a"], x), ema(x, 0.7));
          adam.zero_grad();
          tape.backward(loss);
          adam.step();
          return loss;
        })) {}

  Tensor losses(int steps) const {
    Tensors all(steps);
    for (Tensor& loss : all) loss = step();
    return stack(all, 0);
  }

  NamedTensors checkpoint(Device device) const {
    NamedTensors all{{"rng", rng_state(device)}};
    all.merge(with_prefix("model.", weights));
    all.merge(with_prefix("adam.", adam.state()));
    return all;
  }

  void resume(const NamedTensors& all, Device device) {
    assign(weights, strip_prefix("model.", all));
    adam.load_state(strip_prefix("adam.", all));
    set_rng_state(all.at("rng"), device);
  }
};

TEST_P(Files, AResumedRunEqualsAnUnbrokenOne) {
  const ScratchFolder folder;
  Training run(f64()), fresh(f64());
  run.losses(5);
  save_safetensors(folder / "checkpoint", run.checkpoint(device));
  const Tensor unbroken = run.losses(5);
  for (Training* resumed : {&fresh, &run}) {
    resumed->resume(load_safetensors(folder / "checkpoint"), device);
    EXPECT_TRUE(identical(resumed->losses(5), unbroken));
  }
  // Never rewrite these files: they are what users have stored.
  for (const char* name : {"checkpoint-0.1.safetensors", "checkpoint-0.2.safetensors"}) {
    fresh.resume(fixture_tensors(name, Device::cpu()), device);
    EXPECT_TRUE(close(fresh.losses(5), unbroken, 1e-12)) << name;
  }
}

}  // namespace
}  // namespace reel::test
