#include <cfenv>
#include <mutex>
#include <random>
#include <set>
#include <thread>

#include "core/launch/parallel.h"
#include "core/tensor/impl.h"
#include "tests/support/real_time.h"

namespace reel::test {
namespace {

using BlockStep = std::function<Tensor(const Tensor&)>;
using WithState = std::function<Filtered(const Tensor& x, const Tensor& state)>;

BlockStep carrying(const WithState& op, const Tensor& state) {
  return [=](const Tensor& x) {
    const Filtered result = op(x, state);
    assign(state, result.state);
    return result.y;
  };
}

WithState convolving(const Tensor& taps, const Conv1dOptions& options = {}) {
  return
      [=](const Tensor& x, const Tensor& state) { return causal_conv1d(x, taps, state, options); };
}

std::map<std::string, WithState> ops_with_a_state() {
  const Tensor sos = butter(6, tensor({0.3}, Shape{})), b = randn({40}),
               a = tensor({1.0, -0.5, 0.2}), k = tensor({0.5, -0.3, 0.2}, {1, 3});
  const auto gated = [](auto layer, int64_t gates) -> WithState {
    return [=, weights = RecurrentWeights{randn({gates * 3, 2}), randn({gates * 3, 3}) / 2}](
               const Tensor& x, const Tensor& state) {
      const Filtered result = layer(unsqueeze(transpose(x, 0, 1), 0), weights, state);
      return Filtered{transpose(squeeze(result.y, 0), 0, 1), result.state};
    };
  };
  const auto each_step = [](const Tensor& taps, const Tensor& x) {
    return broadcast_to(taps, {x.shape()[1], taps.numel()});
  };
  const auto sweep = [](const Tensor& x) { return 100 + 50 * tanh(cast(x, DType::Float64)); };
  std::map<std::string, WithState> ops{
      {"lfilter", [=](auto& x, auto& state) { return lfilter(b, a, x, state); }},
      {"sosfilt", [=](auto& x, auto& state) { return sosfilt(sos, x, state); }},
      {"allpole", [=](auto& x, auto& state) { return allpole(each_step(k, x), x, state); }},
      {"lattice", [=](auto& x, auto& state) { return lattice(k, x, state); }},
      {"varying_lfilter",
       [=](auto& x, auto& state) {
         return varying_lfilter(each_step(k, x), each_step(a, x), x, state);
       }},
      {"ema", [](auto& x, auto& state) { return ema(x, 0.99, state); }},
      {"envelope", [decay = tensor({0.9})](
                       auto& x, auto& state) { return envelope(abs(x), decay / 2, decay, state); }},
      {"linear_recurrence",
       [](auto& x, auto& state) { return linear_recurrence(tanh(x), x, state); }},
      {"delay",
       [=](auto& x, auto& state) {
         return delay(x, sweep(x), state, {150, Interpolation::Cubic});
       }},
      {"comb",
       [=](auto& x, auto& state) { return comb(x, sweep(x), tensor({0.7}), state, {150}); }},
      {"lstm", gated(lstm, 4)},
      {"gru", gated(gru, 3)},
      {"conv_direct", convolving(randn({3, 2, 5}), {.dilation = 37, .method = Method::Direct})},
      {"conv_gemm", convolving(randn({4, 2, 2}), {.method = Method::Gemm})},
      {"running_median", [](const Tensor& x, const Tensor& state) {
         const Tensor line = concat({state.defined() ? state : zeros({2, 30}), x}, 1);
         return Filtered{running_median(line, 31, {.window = Window::Valid}),
                         slice(line, 1, -30, INT64_MAX)};
       }}};
  ops["conv_fft"] = convolving(randn({2, 1, 700}), {.groups = 2, .method = Method::Fft});
  return ops;
}

TEST(Processors, PlayEveryOpWithAStateAsOneCallWouldAndSafely) {
  manual_seed(0);
  std::mt19937 engine(0);
  const Tensor x = randn({2, 9000});
  for (const auto& [name, op] : ops_with_a_state()) {
    SCOPED_TRACE(name);
    const Filtered whole = op(x, {});
    const Tensor state = zeros_like(whole.state);
    Processor processor(carrying(op, state), {2, 300});
    EXPECT_TRUE(identical(state, zeros_like(state)));
    std::vector<int64_t> blocks(50, 64);
    blocks.insert(blocks.end(), {0, 1, 300, 301, 1111});
    while (blocks.size() < 80) blocks.push_back(static_cast<int64_t>(engine() % 200));
    EXPECT_TRUE(close(played(processor, x, blocks), whole.y, 2e-6));
    EXPECT_TRUE(close(state, whole.state, 2e-6));
    Processor fresh(carrying(op, state), {2, 300});
    const Channels signal(x);
    EXPECT_TRUE(is_real_time_safe([&] { signal.play(fresh, blocks); }));
  }
}

#if defined(__GLIBC__) && !defined(REEL_TEST_SANITIZED)
TEST(Processors, AreWatchedByACheckThatCanFail) {
  const auto verdict = [](const std::function<void()>& work) {
    return std::string(is_real_time_safe(work).message());
  };
  std::mutex mutex;
  std::string text(99, 'x');
  EXPECT_EQ(verdict([&] { text.resize(9999); }), "it allocates");
  EXPECT_EQ(verdict([&] { std::string().swap(text); }), "it frees");
  EXPECT_EQ(verdict([&] { mutex.lock(); }), "it locks");
  EXPECT_EQ(verdict([] { std::this_thread::yield(); }), kIsOnQemu ? "" : "it makes a system call");
}
#endif

TEST(Processors, LeaveOtherThreadsAsleepHoweverLargeTheBlock) {
  Processor processor([](const Tensor& x) { return tanh(x); }, {4, 1 << 16});
  const Channels signal(randn({4, 1 << 16}));
  const int64_t before = detail::loops_run_in_parallel();
  signal.play(processor, {1 << 16});
  EXPECT_EQ(detail::loops_run_in_parallel(), before);
}

TEST(Processors, DoNotCopyAHistoryThatNobodyLooksAt) {
  const Tensor x = randn({2, 64});
  const auto ops = ops_with_a_state();
  for (const char* name : {"conv_direct", "delay", "comb", "running_median"}) {
    const Tensor state = zeros_like(ops.at(name)(x, {}).state);
    Processor processor(carrying(ops.at(name), state), {2, 64});
    played(processor, x);
    EXPECT_NE(detail::impl_of(state).storage->keeper, nullptr) << name;
  }
}

// Between calls, the state is read, written or advanced in every way that there is.
TEST(Processors, ShareAHistoryWithAllOtherUsersOfItsTensor) {
  manual_seed(0);
  std::mt19937 engine(0);
  const WithState op = convolving(randn({1, 3, 3}), {.dilation = 9});
  const Tensor state = zeros({3, 18}), twin = zeros({3, 18});
  const BlockStep step = carrying(op, state), eager = carrying(op, twin);
  auto graph = graphed(step, {.max_graphs = 99});
  Processor first(step, {3, 32}), second(step, {3, 7});
  for (int turn = 0; turn < 300; ++turn) {
    const Tensor x = randn({3, 1 + static_cast<int64_t>(engine() % 40)});
    const auto choice = engine() % 16;
    if (choice == 0)
      for (const Tensor& each : {state, twin}) assign(select(each, 0, 1), full({}, turn));
    if (choice == 1) {
      ASSERT_TRUE(identical(state, twin));
    }
    if (choice == 2) first = Processor(step, {3, 16});
    if (choice == 3 && turn > 250) state.data<float>()[5] = twin.data<float>()[5] = 3;
    const Tensor y = choice == 4   ? graph(x)
                     : choice == 5 ? step(x)
                                   : played(choice < 9 ? second : first, x);
    ASSERT_TRUE(close(y, eager(x), 1e-6)) << turn;
  }
  const float* seen = state.data<float>();
  played(first, full({3, 1}, 7.0));
  EXPECT_EQ(seen[17], 7);
}

TEST(Processors, SilenceABlockWithABadKnobAndSayWhy) {
  const Tensor hertz = full({}, 1000.0), a = tensor({1.0F}), q = full({}, 0.7);
  const BlockStep step = carrying(
      [=](const Tensor& x, const Tensor& state) {
        return sosfilt(unsqueeze(biquad(Biquad::Peak, hertz, q, q, 16000), 0), lfilter(q * a, a, x),
                       state);
      },
      zeros({1, 1, 2}, {DType::Float64}));
  Processor processor(step);
  const Tensor x = ones({1, 2});
  for (const auto& [knob, bad, message] : {std::tuple(hertz, 9000.0, "biquad: the frequency"),
                                           {a, 0.0, "lfilter: a[0] must not be 0"}}) {
    const Tensor good = clone(knob);
    assign(knob, full({}, bad));
    const Channels signal(x);
    const std::vector<int64_t> blocks{1};
    EXPECT_TRUE(is_real_time_safe([&] { signal.play(processor, blocks); }));
    EXPECT_TRUE(holds(played(processor, x), {0, 0}));
    EXPECT_ERROR(message, processor.throw_any_error());
    EXPECT_ERROR(message, Processor{step});
    assign(knob, good);
    EXPECT_GT(min(played(processor, x)).item<double>(), 0.5);
    EXPECT_NO_THROW(processor.throw_any_error());
  }
}

TEST(Processors, HaveTheirOwnFloatingPointModeAndKeepTheHosts) {
  Processor processor([](const Tensor& x) { return x / 3; });
  const Channels signal(tensor({1.0F, 1e-38F}, {1, 2}));
  std::fesetround(FE_TOWARDZERO);
  signal.play(processor, {2});
  const volatile float one = 1, tiny = 1e-38F, third = one / 3, tinier = tiny / 4;
  EXPECT_EQ(std::fegetround(), FE_TOWARDZERO);
  std::fesetround(FE_TONEAREST);
  EXPECT_LT(third, 1.0F / 3);
  EXPECT_GT(tinier, 0);
  EXPECT_TRUE(holds(select(signal.samples, 0, 0), {1.0F / 3, 0}));
}

TEST(Processors, RefuseWhatTheyCannotPlay) {
  const BlockStep same = [](const Tensor& x) { return x; };
  const Tensor gain = parameter(ones({}));
  Tensor rebound;
  EXPECT_ERROR("channels must be from 1", Processor(same, {0}));
  EXPECT_ERROR("max_block must be from 1 to 2^20", Processor(same, {1, INT64_MAX}));
  EXPECT_ERROR("the step is empty", Processor{nullptr});
  EXPECT_ERROR("must return real [channels, 2048], got Float32 of shape [2048]",
               Processor{[](auto& x) { return sum(x, 0); }});
  EXPECT_ERROR("channels for one block size",
               Processor([](auto& x) { return matmul(transpose(x, 0, 1), x); }, {1, 4}));
  EXPECT_ERROR("item", Processor{[](const Tensor& x) { return x * sum(x).item<double>(); }});
  EXPECT_ERROR("assign(w, value)", Processor{[&](auto& x) { return rebound = x + 1; }});
  EXPECT_ERROR("backward and zero_grad may take a lock", Processor{[&](const Tensor& x) {
                 Tape tape;
                 tape.backward(sum(x * gain));
                 return x;
               }});
}

TEST(Processors, EachWarnOfAForgottenStateAndNameItsOp) {
  const Tensor far = full({}, 300.0), taps = pad(ones({1}), 300, 0), unused = zeros({1, 301});
  const std::map<std::string, BlockStep> steps{
      {"delay", [&](const Tensor& x) { return x + delay(x, far, {300}); }},
      {"comb", [&](const Tensor& x) { return comb(x, far, far / 600, unused, {300}).y; }},
      {"conv1d",
       [&](const Tensor& x) {
         return conv1d(x, ones({1, 1, 2}), {.padding = Padding::causal(), .dilation = 300});
       }},
      {"lfilter", [&](const Tensor& x) { return lfilter(taps, ones({1}), x); }},
      {"ema", [](const Tensor& x) { return x + 0 * ema(x, 0.9); }},
      {"running_max", [](const Tensor& x) { return running_max(x, 9); }},
      {"allpole", [](const Tensor& x) { return allpole(unsqueeze(x, -1), x); }},
      {"each op with memory", [](const Tensor& x) { return cumsum(x); }}};
  const auto warnings_of = [](const BlockStep& step, int64_t channels = 1) {
    ::testing::internal::CaptureStderr();
    const Processor processor(step, {channels, 64});
    return ::testing::internal::GetCapturedStderr();
  };
  for (const auto& [op, step] : steps)
    EXPECT_NE(warnings_of(step).find("cut into blocks. Give " + op + " a state"), std::string::npos)
        << op;
  for (const auto& [name, op] : ops_with_a_state())
    EXPECT_EQ(warnings_of(carrying(op, zeros_like(op(zeros({2, 1}), {}).state)), 2), "") << name;
  EXPECT_EQ(
      warnings_of([](const Tensor& x) { return ema(x, 0.5, {.axis = 0}) + randn_like(x); }, 64),
      "");
}

TEST(Processors, RecoverFromANanAndSaySo) {
  manual_seed(0);
  const Tensor x = randn({2, 64});
  for (const auto& [name, op] : ops_with_a_state()) {
    for (const double bad : {NAN, INFINITY}) {
      SCOPED_TRACE(name);
      const Tensor knob = ones({}), state = zeros_like(op(x, {}).state);
      const BlockStep step = carrying(op, state);
      Processor processor([&](const Tensor& block) { return step(block * knob) * knob; }, {2, 64});
      const Tensor first = played(processor, x);
      assign(knob, full({}, bad));
      const Channels signal(x);
      const std::vector<int64_t> blocks{64};
      EXPECT_TRUE(is_real_time_safe([&] { signal.play(processor, blocks); }));
      EXPECT_TRUE(identical(played(processor, x), zeros_like(first)));
      EXPECT_ERROR("went back to rest", processor.throw_any_error());
      assign(knob, ones({}));
      EXPECT_TRUE(identical(played(processor, x), first));
      EXPECT_NO_THROW(processor.throw_any_error());
    }
  }
}

TEST(Processors, RecoverFromANanThatOnlyAStateHolds) {
  Processor gate(carrying(
      [](const Tensor& x, const Tensor& state) {
        const Filtered level = ema(abs(x), 0.5, state);
        return Filtered{where(level.y > 0.1, x, 0), level.state};
      },
      zeros({1, 1}, {DType::Float64})));
  EXPECT_TRUE(holds(played(gate, tensor({NAN, 1.0F}, {1, 2})), {0, 0}));
  EXPECT_ERROR("a NaN", gate.throw_any_error());
  EXPECT_TRUE(holds(played(gate, ones({1, 2})), {1, 1}));
}

TEST(Processors, AreMadeWithoutChangingAnything) {
  const Tensor gain = parameter(full({}, 2.0)), state = ones({1, 1});
  const BlockStep step = [&](const Tensor& x) {
    const Filtered result = ema(x * gain + randn_like(x), 0.5, state);
    assign(state, result.state);
    return result.y;
  };
  Tape tape;
  const Tensor loss = sum(gain * state);
  const Processor processor(step, {1, 8});
  tape.backward(loss);
  EXPECT_TRUE(holds(gain.grad(), {1}) && holds(state, {1}));

  manual_seed(1);
  std::atomic<bool> is_done = false;
  std::set<double> drawn;
  int64_t draws = 0;
  {
    const std::jthread other([&] {
      for (; !is_done; ++draws) drawn.insert(rand({}, {DType::Float64}).item<double>());
    });
    for (int i = 0; i < 5; ++i)
      Processor([](const Tensor& x) { return x + randn_like(x); }, {1, 8});
    is_done = true;
  }
  EXPECT_EQ(std::ssize(drawn), draws);
  EXPECT_EQ(rng_state().to_vector<int64_t>()[1], draws);
}

}  // namespace
}  // namespace reel::test
