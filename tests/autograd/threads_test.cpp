// The caller's own threads. These also run under ThreadSanitizer.
#include <atomic>
#include <future>
#include <semaphore>
#include <thread>

#include "tests/support/testing.h"

namespace reel::test {
namespace {

REEL_DEVICE_SUITE(Threads);

#ifdef REEL_TEST_THREAD_SANITIZED
// The sanitizer cannot see the synchronisation inside a oneTBB that was built without it.
const int own_threads = (set_num_threads(1), 1);
constexpr int64_t kLength = 4000;
#else
constexpr int64_t kLength = 40000;  // long enough for oneTBB's threads to share
#endif

Tensor on_a_worker(const std::function<Tensor()>& work) {
  return std::async(std::launch::async, work).get();
}

TEST_P(Threads, TrainTheirOwnModels) {
  const Tensor x = randn({2, device.is_cuda() ? 300 : kLength}, f32());
  const auto train = [&](double pole) {
    const Tensor target = lfilter(make({1}), make({1, pole}), x), a = parameter(make({1, 0}));
    Adam adam({a}, {.lr = 0.02});
    auto step = graphed([&](const Tensor& input) {
      Tape tape;
      adam.zero_grad();
      tape.backward(mse_loss(lfilter(make({1}), a, input), target));
      adam.step();
    });
    for (int i = 0; i < 100; ++i) step(x);
    return a;
  };
  Tensor first;
  std::thread other([&] { first = train(0.5); });
  const Tensor second = train(-0.3);
  other.join();
  EXPECT_TRUE(identical(first, train(0.5)));
  EXPECT_TRUE(identical(second, train(-0.3)));
  EXPECT_TRUE(holds(first, {1, 0.5}, 0.02));
}

TEST_P(Threads, AddToOneGradient) {
  const Tensor w = parameter(zeros({3}, f64()));
  const int passes = device.is_cuda() ? 50 : 5000;
  const auto backward = [&] {
    Tape tape;
    tape.backward(sum(w));
  };
  const auto repeat = [&](const std::function<void()>& step) {
    for (int pass = 0; pass < passes; ++pass) step();
  };
  {
    const std::jthread first(repeat, backward), second(repeat, backward),
        third(repeat, graphed(backward));
  }
  EXPECT_TRUE(holds(w.grad(), std::vector<double>(3, 3 * passes)));
}

TEST_P(Threads, CannotDropAGradientUnnoticed) {
  const Tensor w = parameter(make({3})), trained = parameter(make({1})),
               frozen = parameter(make({2}));
  const Sgd sgd({trained});
  const auto model = graphed([&] { return w * w; });
  const auto gradient_with = [&](const std::function<Tensor(const Tensor&)>& work) {
    assign(w.grad(), make({0}));
    Tape tape;
    const Tensor doubled = w * 2;
    tape.backward(on_a_worker([&] { return work(doubled); }) * 1 + w);
    return w.grad();
  };
  constexpr const char* kCause = "on another thread";
  EXPECT_ERROR(kCause, gradient_with([&](const Tensor&) { return w * w; }));
  EXPECT_ERROR(kCause,
               gradient_with([&](const Tensor& doubled) { return sum(tanh(doubled) + 1); }));
  EXPECT_ERROR(kCause, gradient_with([&](const Tensor&) { return exp(flip(trained, 0)); }));
  EXPECT_ERROR(kCause, gradient_with([&](const Tensor&) { return model(); }));
  EXPECT_TRUE(holds(w.grad(), {0}));

  EXPECT_TRUE(holds(gradient_with([&](const Tensor&) { return flip(w, 0); }), {2}));
  EXPECT_TRUE(holds(gradient_with([&](const Tensor&) { return square(detach(w)); }), {1}));
  EXPECT_TRUE(holds(gradient_with([&](const Tensor&) {
                      const NoGrad untaped;
                      return w * w;
                    }),
                    {1}));
  EXPECT_PRINTS(
      "^reel: warning: " IN_LINE " on another thread" IN_LINE "\n1$",
      std::cerr << gradient_with([&](const Tensor&) { return frozen * 2; }).item<double>());
}

TEST_P(Threads, CannotDoAGraphedStepsWork) {
  const Tensor count = make({0});
  const auto raise = [&] { return assign(count, count + 1), Tensor(); };
  constexpr const char* kCause = "another thread wrote to a tensor that it reads";
  EXPECT_ERROR(kCause, graphed([&] { return on_a_worker(raise), count * 1; })());
  EXPECT_ERROR(kCause, graphed([&](const Tensor& x) { return on_a_worker(raise), x * 1; })(count));
  EXPECT_ERROR(kCause, graphed([&] { return on_a_worker([&] { return count + 1; }); })());
  EXPECT_ERROR("another thread is recording",
               graphed([](const Tensor& x) { return on_a_worker([&] { return x + 1; }); })(count));
}

TEST_P(Threads, PrepareBatchesWhileAnotherTrains) {
  constexpr int kBatches = 60;
  const Tensor ring = zeros({2, 64}, f32()), w = parameter(zeros({}, f32()));
  std::counting_semaphore<2> free_slots(2), full_slots(0);
  const std::jthread loader([&] {
    for (int batch = 0; batch < kBatches; ++batch) {
      free_slots.acquire();
      assign(select(ring, 0, batch % 2), ema(rand({64}, f32()), 0.5) * 0 + batch);
      full_slots.release();
    }
  });
  auto step = graphed(
      [&](const Tensor& x) {
        Tape tape;
        tape.backward(mean(w * x) + sum(rand({1}, f32())));
      },
      {.audit = Audit::Always});
  for (int batch = 0; batch < kBatches; ++batch) {
    full_slots.acquire();
    step(select(ring, 0, batch % 2));
    free_slots.release();
  }
  EXPECT_TRUE(holds(w.grad(), {kBatches * (kBatches - 1) / 2.0}));
}

TEST_P(Threads, LendMemoryAndPlanTransformsAtOnce) {
  const Tensor shared = ones({64}, f64());
  const auto work = [&](int64_t first) {
    for (int64_t n = 1; n <= 40; ++n) {
      const Tensor lent = from_blob(shared.data<double>() + first, {32}, device);
      assign(lent, lent * 1);
      EXPECT_NEAR(real(sum(fft(lent, n))).item<double>(), n, 1e-9);
    }
  };
  const std::jthread first(work, 0), second(work, 32);
}

TEST(ThreadsOfControls, ABlockSeesAllOfASetOrNone) {
  constexpr int64_t kSize = 5000;
  constexpr int kLast = 300;
  Control weights(zeros({kSize})), knob(zeros({}));
  const auto step = [&](const Tensor& x) {
    return concat({x * min(weights.value()), x * max(weights.value()), x * knob.value()}, 0);
  };
  const auto play = [&](Processor processor) {
    float sample = 1,
          heard[3] = {}, *const in[] = {&sample}, *const out[] = {heard, heard + 1, heard + 2};
    for (float before = 0; heard[0] < kLast; before = heard[0]) {
      knob.set(before);
      processor.process(in, out, 1);
      ASSERT_EQ(heard[0], heard[1]);
      ASSERT_GE(heard[0], before);
    }
  };
  const std::jthread left(play, Processor(step, {1, 1})), right(play, Processor(step, {1, 1}));
  for (int version = 1; version <= kLast; ++version) {
    weights.set(full({kSize}, version));
    EXPECT_TRUE(holds(min(weights.value()), {1.0 * version}));
  }
}

}  // namespace
}  // namespace reel::test
