// Handles, dtypes, creation, writing in place, memory and files.
#include <fstream>
#include <numbers>
#include <sstream>

#include "kernels/linear/fft/fft.h"
#include "kernels/linear/gemm/gemm.h"
#include "tests/support/testing.h"

namespace reel::test {
namespace {

REEL_DEVICE_SUITE(DeviceTensors);

template <class T>
concept CanBeMaxAxis = requires(Tensor x, T axis) { max(x, axis); };
static_assert(CanBeMaxAxis<int> && CanBeMaxAxis<size_t> && !CanBeMaxAxis<double> &&
              !CanBeMaxAxis<bool>);
static_assert(!std::is_assignable_v<Tensor, Tensor>, "slice(x, 0, 0, 2) = y must not compile");
static_assert(!std::is_copy_constructible_v<Tape> && !std::is_default_constructible_v<Axis>);

TEST_P(DeviceTensors, HoldEveryDType) {
  EXPECT_EQ(tensor({true, false}, device).to_vector<bool>(), (std::vector{true, false}));
  EXPECT_EQ(tensor({1, -2}, device).dtype(), DType::Int32);
  EXPECT_EQ(tensor({INT64_MAX}, device).item<int64_t>(), INT64_MAX);
  EXPECT_EQ(tensor({1.5F}, f64()).dtype(), DType::Float64);
  const std::vector<std::complex<float>> many(100, {1, -2});
  EXPECT_EQ(tensor(many, {10, 10}, device).to_vector<std::complex<float>>(), many);
  EXPECT_ERROR("3 values do not fill shape [2, 2]", tensor({1, 2, 3}, {2, 2}, device));
  EXPECT_ERROR("imaginary part", tensor(many, device).to_vector<double>());
  EXPECT_ERROR("one element", make({1, 2}).item<double>());
  EXPECT_ERROR("holds Float64, not Float32", make({1}).data<float>());
}

TEST_P(DeviceTensors, PromoteAsInPyTorch) {
  const auto of = [&](DType dtype, const Shape& shape = {2}) {
    return ones(shape, {dtype, device});
  };
  using enum DType;
  EXPECT_EQ((of(Float32) * 0.5).dtype(), Float32);
  EXPECT_EQ((of(Int64) * 0.5).dtype(), Float32);
  EXPECT_EQ((of(Int32) * 2).dtype(), Int32);
  EXPECT_EQ((of(Int32) / of(Int32)).dtype(), Float32);
  EXPECT_EQ((of(Int64) + of(Float32)).dtype(), Float32);
  EXPECT_EQ((of(Float32) + of(Float64, {})).dtype(), Float32);
  EXPECT_EQ((of(Int32) + of(Float64, {})).dtype(), Float64);
  EXPECT_EQ((of(Float64) + of(Complex64)).dtype(), Complex128);
  EXPECT_EQ((of(Float64) * std::complex<float>(0, 1)).dtype(), Complex128);
  EXPECT_EQ(sum(of(Bool)).dtype(), Int64);
  EXPECT_ERROR("does not fit in Int32", of(Int32) + (int64_t{1} << 40));
  EXPECT_TRUE(holds(tensor({16777217}, device) > 16777216.5, {1}));
  EXPECT_TRUE(holds(tensor({INT32_MAX}, device) + 1, {INT32_MIN}));
  EXPECT_TRUE(holds(cast(make({-2.7, NAN, 1e30, -1e30}), Int32), {-2, 0, INT32_MAX, INT32_MIN}));
}

TEST_P(DeviceTensors, AreMadeAsRamps) {
  EXPECT_TRUE(holds(arange(3, {DType::Int64, device}), {0, 1, 2}));
  EXPECT_TRUE(holds(arange(5, 0, -2, f32()), {5, 3, 1}));
  EXPECT_TRUE(holds(arange(0, 0.6, 0.25, f64()), {0, 0.25, 0.5}));
  EXPECT_EQ(select(linspace(0.1, 0.7, 1001, f64()), 0, -1).item<double>(), 0.7);
  EXPECT_EQ(sum(arange(40000, {DType::Int32, device})).item<int64_t>(), 799980000);
  EXPECT_ERROR("arange", arange(0, 1, 0, f32()));
}

TEST_P(DeviceTensors, MatchTheCLibraryAtSpecialValues) {
  using Pair = std::pair<Tensor (*)(const Tensor&), double (*)(double)>;
  // Some libraries' log2 and log10 lose the digits of a subnormal number.
  const Pair functions[] = {{exp, std::exp},
                            {expm1, std::expm1},
                            {log, std::log},
                            {log2, [](double v) { return std::log(v) / std::numbers::ln2; }},
                            {log10, [](double v) { return std::log(v) / std::numbers::ln10; }},
                            {log1p, std::log1p},
                            {sin, std::sin},
                            {cos, std::cos},
                            {tanh, std::tanh},
                            {sqrt, std::sqrt}};
  const std::vector<double> points{NAN,   INFINITY, -INFINITY, 0,       -1,  1,    1e-310,
                                   1e-42, 1e-20,    -1e-9,     3.14159, 86,  88.5, -100,
                                   699,   709,      -740,      38000,   1e9, 3e38, 1e300};
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    const Tensor x = tensor(points, {dtype, device});
    const auto rounded = x.to_vector<double>();
    for (const auto& [ours, theirs] : functions) {
      std::vector<double> exact(rounded.size());
      std::ranges::transform(rounded, exact.begin(), theirs);
      const Tensor expected = tensor(exact, {dtype});
      for_each_simd_target(device, [&, function = ours] {
        const Tensor y = to(function(x), Device::cpu());
        for (int64_t i = 0; i < x.numel(); ++i) {
          EXPECT_TRUE(close(select(y, 0, i), select(expected, 0, i),
                            dtype == DType::Float32 ? 1e-6 : 2e-15))
              << "at " << rounded[i];
        }
      });
    }
  }
  EXPECT_TRUE(holds(sigmoid(make({-1e4, 1e4, NAN})), {0, 1, NAN}));
  EXPECT_TRUE(holds(softplus(make({-1e4, 1e4, NAN})), {0, 1e4, NAN}));
  EXPECT_TRUE(holds(maximum(make({NAN, 1}), make({1, NAN})), {NAN, NAN}));
  EXPECT_TRUE(holds(argmax(make({1, 5, NAN, 5, NAN})), {2}));
  EXPECT_TRUE(holds(argmin(make({3, 1, 1, 2})), {1}));
  EXPECT_ERROR("no elements", max(make({})));
}

TEST_P(DeviceTensors, AreAssignedInPlace) {
  const Tensor x = make({1, 2, 3, 4});
  assign(slice(x, 0, 1, 4), slice(x, 0, 0, 3));
  EXPECT_TRUE(holds(x, {1, 1, 2, 3}));
  assign(x, flip(x, 0));
  assign(select(x, 0, -1), tensor({7}, Shape{}));
  EXPECT_TRUE(holds(x, {3, 2, 1, 7}));
  EXPECT_ERROR("share memory", assign(broadcast_to(x, {2, 4}), x));
  EXPECT_ERROR("does not broadcast", assign(x, make({1, 2})));
  EXPECT_ERROR("do not fit in Int32", assign(cast(x, DType::Int32), x));

  const NamedTensors named{{"a", make({1})}, {"b", make({2})}};
  EXPECT_ERROR("\"b\" must be Float64 of shape [1]",
               assign(named, {{"a", make({5})}, {"b", make({5, 6})}}));
  EXPECT_ERROR("no tensor \"b\"", assign(named, {{"a", make({5})}}));
  assign(named, {{"a", named.at("b")}, {"b", named.at("a")}});
  EXPECT_TRUE(holds(concat({named.at("a"), named.at("b")}, 0), {2, 1}));
}

TEST_P(DeviceTensors, ThatCannotExistThrow) {
  EXPECT_ERROR("overflows", zeros({int64_t{1} << 40, int64_t{1} << 40}, f32()));
  EXPECT_ERROR("out of memory", zeros({int64_t{1} << 44}, f32()));
  EXPECT_ERROR("negative size", zeros({2, -1}, f32()));
  EXPECT_ERROR("at most 8 axes", zeros({1, 1, 1, 1, 1, 1, 1, 1, 1}, f32()));
  EXPECT_TRUE(holds(ones({2}, f32()), {1, 1}));
}

TEST_P(DeviceTensors, Print) {
  std::ostringstream text;
  text << make({1, 2.5, 3, 4}, {2, 2}) << '|' << arange(1000, {DType::Int64, device}) << '|'
       << Tensor();
  const std::string where = device.is_cuda() ? "cuda:0" : "cpu";
  EXPECT_EQ(text.str(), "[[1, 2.5],\n [3, 4]] ([2, 2], Float64, " + where +
                            ")|[0, 1, 2, ..., 997, 998, 999] ([1000], Int64, " + where +
                            ")|undefined tensor");
}

TEST(HostTensors, BorrowMemory) {
  auto values = std::make_shared<std::vector<float>>(std::vector<float>{1, 2, 3, 4});
  const Tensor columns = from_blob(values->data(), {2, 2}, {1, 2}, Device::cpu(), values);
  (*values)[1] = 9;
  values.reset();
  EXPECT_TRUE(holds(columns, {1, 3, 9, 4}));
  EXPECT_ERROR("null", from_blob(static_cast<float*>(nullptr), {2}));
}

TEST(HostTensors, ReuseFreedMemory) {
  (void)zeros({5000});
  const MemoryStats before = memory_stats(Device::cpu());
  (void)zeros({4990});
  EXPECT_EQ(memory_stats(Device::cpu()).system_allocations, before.system_allocations);
  empty_cache(Device::cpu());
  EXPECT_EQ(memory_stats(Device::cpu()).cached_bytes, 0);
}

TEST(HostTensors, SumAHundredMillionFloatsAccurately) {
  const Tensor x = full({100'000'000}, 0.1);
  EXPECT_EQ(sum(x).item<float>(), static_cast<float>(1e8 * 0.1F));
  EXPECT_EQ(mean(x).item<float>(), 0.1F);
  EXPECT_TRUE(holds(mean(reshape(x, {-1, 2}), 0), {0.1F, 0.1F}));
}

TEST(Devices, FollowTheEnvironment) {
  set_environment("REEL_DEVICE", "cpu");
  EXPECT_EQ(Device::best(), Device::cpu());
  set_environment("REEL_DEVICE", "gpu");
  EXPECT_ERROR("REEL_DEVICE must be cpu, cuda or cuda:N", Device::best());
  set_environment("REEL_DEVICE", "cuda:99");
  EXPECT_ERROR("no usable GPU at cuda:99", Device::best());
  set_environment("REEL_DEVICE", nullptr);
}

TEST(Devices, SayWhyThereIsNoGpu) {
  if (Device::best().is_cuda()) GTEST_SKIP() << "there is a GPU";
  EXPECT_ERROR("Device::best() chooses the CPU", Device::cuda());
  if (back_end() == BackEnd::None) {
    EXPECT_ERROR("built without CUDA", Device::cuda());
    return;
  }
  const bool has_driver = std::filesystem::exists("/proc/driver/nvidia");
  EXPECT_ERROR(has_driver ? "no usable GPU" : "no NVIDIA driver", Device::cuda());
  // The real cuBLAS and cuFFT open, and have each function, before the missing GPU stops them.
  EXPECT_ERROR("cudaGetDevice failed", detail::Gemm::prepare_on_gpu(0));
  EXPECT_ERROR("cudaGetDevice failed", detail::Fft().prepare_on_gpu(0));
}

}  // namespace
}  // namespace reel::test
