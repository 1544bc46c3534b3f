// Every rank runs all of these, in step. scripts/distributed_test.py starts them.
#include <reel/distributed.h>

#include <thread>

#include "tests/emulator/emulator.h"
#include "tests/support/testing.h"

namespace reel::test {
namespace {

class Worlds : public ::testing::Test {
 protected:
  Tensor make(const std::vector<double>& values) const { return tensor(values, world.device()); }

  void expect_same_on_all_ranks(const Tensor& x) const {
    const Tensor first = clone(x);
    world.broadcast({first});
    EXPECT_TRUE(identical(x, first));
  }

  World world;
  const double rank = world.rank(), size = world.size();
  const Options f64{DType::Float64, world.device()};
};

TEST_F(Worlds, SumAndBroadcastEveryDtypeAndLayout) {
  for (const bool is_graphed : {false, true}) {
    Tensors summed{make({})}, sent{make({rank}) == size - 1};
    for (const DType dtype :
         {DType::Int32, DType::Int64, DType::Float32, DType::Float64, DType::Complex64}) {
      summed.push_back(flip(cast(make({1, rank}), dtype), 0));
      sent.push_back(cast(make({rank}), dtype));
    }
    summed.push_back(complex(make({0, 0}), make({rank, 1})));
    const auto step = [&] {
      world.all_reduce(summed);
      world.all_reduce({});
      world.broadcast(sent, world.size() - 1);
    };
    is_graphed ? graphed(step)() : step();
    summed.back() = imag(summed.back());
    for (size_t i = 1; i < summed.size(); ++i)
      EXPECT_TRUE(holds(real(summed[i]), {size * (size - 1) / 2, size}));
    for (size_t i = 0; i < sent.size(); ++i)
      EXPECT_TRUE(holds(real(sent[i]), {i == 0 ? 1 : size - 1}));
  }
  const Tensor on_host = tensor({1.0}), on_device = make({2});
  world.all_reduce({on_device, on_host});
  EXPECT_TRUE(holds(on_host, {size}) && holds(on_device, {2 * size}));
}

TEST_F(Worlds, KeepCollectivesThatOneRankHasNoUseFor) {
  auto step = graphed([&](const Tensor& x) {
    const Tensor first = x + 0, twin = x + 0, second = concat({x, x}, 0) * 10;
    world.all_reduce({first});
    world.all_reduce({twin});
    world.all_reduce({second});
    return rank == 0 ? first + twin + second : x * 2;
  });
  for (const double value : {1, 2}) {
    const Tensor result = step(make({value}));
    EXPECT_TRUE(rank == 0 ? holds(result, {12 * size * value, 12 * size * value})
                          : holds(result, {2 * value}));
  }
}

TEST_F(Worlds, SendNothingForAnAuditOrANewRecording) {
  const auto body = [&](const Tensor& x) {
    Tensor total = sum(x);
    world.all_reduce({total});
    return total;
  };
  auto step = graphed(body, {.audit = rank == 0 ? Audit::Always : Audit::Never});
  for (int call = 1; call <= 4; ++call) {
    const Tensor x = ones({rank == 0 ? 1 : call}, f64);
    EXPECT_TRUE(holds(rank == 2 ? body(x) : step(x), {1 + (size - 1) * call}));
  }
}

// Only the batch's last row uses weight 3, none uses weight 4, and its first has a NaN at step 2.
struct Training {
  Tensors weights;
  AdamW adam;

  explicit Training(Device device)
      : weights(first_weights(device)), adam(weights, {.lr = 0.05, .weight_decay = 0.5}) {}

  static Tensors first_weights(Device device) {
    Tensors all{tensor({0.5, 0.1}, device), tensor({-0.3F}, device),
                full({}, std::complex<double>(1, 1), {DType::Complex128, device}),
                tensor({2.0}, device), tensor({3.0}, device)};
    // More than one launch's worth, of which one has several stretches.
    for (int i = 0; i < 50; ++i)
      all.push_back(ones({i == 49 ? 5000 : i % 3}, {DType::Float64, device}));
    for (Tensor& each : all) each = parameter(each);
    return all;
  }

  void run(const World* world, int first_step, int last_step) {
    constexpr int64_t kRows = 6;
    const int64_t rows = world != nullptr ? kRows / world->size() : kRows,
                  first = world != nullptr ? rows * world->rank() : 0;
    auto step = graphed([&](const Tensor& x) {
      Tape tape;
      const Tensor y = lfilter(weights[0], pad_constant(weights[1], 1, 0, 1), x) * weights[2];
      Tensor loss = mean(abs(y - 1)) +
                    sum(square(concat({weights.begin() + 5, weights.end()}, 0) - 2)) * mean(x * x);
      if (first + rows == kRows) loss = loss + sum(square(weights[3])) / rows;
      adam.zero_grad();
      tape.backward(loss);
      if (world != nullptr) world->average_gradients(weights);
      return adam.step_if_finite();
    });
    for (int done = first_step; done < last_step; ++done) {
      const Tensor batch =
          reshape(sin(arange(kRows * 40, weights[0].options()) * (done + 1)), {kRows, 40});
      if (done == 2) assign(select(batch, 0, 0), full({}, NAN, batch.options()));
      EXPECT_EQ(step(slice(batch, 0, first, first + rows)).item<bool>(), done != 2);
    }
  }
};

TEST_F(Worlds, TrainAsOneProcessWouldAndResumeFromIt) {
  Training alone(world.device()), together(world.device());
  alone.run(nullptr, 0, 1);
  for (size_t i = 0; i < alone.weights.size(); ++i) assign(together.weights[i], alone.weights[i]);
  together.adam.load_state(alone.adam.state());
  alone.run(nullptr, 1, 6);
  together.run(&world, 1, 6);
  for (size_t i = 0; i < alone.weights.size(); ++i) {
    EXPECT_TRUE(close(together.weights[i], alone.weights[i], 1e-6)) << i;
    expect_same_on_all_ranks(together.weights[i]);
  }
  EXPECT_TRUE(holds(together.weights[4], {3}));
}

TEST(Manual, Distributed) {
  reel::World world;
  const auto gain = reel::parameter(reel::randn({1}, {.device = world.device()}));
  reel::Sgd sgd({gain}, {.lr = 0.1});
  world.broadcast({gain});
  auto step = reel::graphed([&](const reel::Tensor& share_of_batch) {
    reel::Tape tape;
    sgd.zero_grad();
    tape.backward(reel::mse_loss(gain * share_of_batch, 3 * share_of_batch));
    world.average_gradients({gain});
    sgd.step();
  });
  for (int i = 0; i < 100; ++i) step(ones_like(gain) + world.rank());
  EXPECT_TRUE(holds(gain, {3}, 1e-5));
}

TEST_F(Worlds, ShareTheMachine) {
  const Tensor threads = tensor({num_threads()});
  world.all_reduce({threads});
  EXPECT_LE(threads.item<double>(), std::max<double>(size, std::thread::hardware_concurrency()));
  if (world.device().is_cuda()) {
    EXPECT_EQ(world.device().index(), world.rank());
#ifdef REEL_TEST_EMULATED
    EXPECT_FALSE(emulator::has_primary_context(1 - world.rank()));
#endif
  }
}

TEST_F(Worlds, RefuseBadInputBeforeSendingAnything) {
  const Tensor x = make({1});
  if (rank == 0) {
    EXPECT_ERROR("the root must be from 0", world.broadcast({x}, world.size()));
    EXPECT_ERROR("cannot add up Bool", world.all_reduce({x, x > 0}));
    EXPECT_ERROR("share memory", world.all_reduce({broadcast_to(x, {2})}));
    EXPECT_ERROR("tensor 0 is not a parameter", world.average_gradients({x}));
    EXPECT_ERROR("parameter 0 is an undefined tensor", world.average_gradients({Tensor()}));
  }
  if (size > 1 && !world.device().is_cuda()) {
    EXPECT_ERROR("all_reduce waits for other processes",
                 Processor([&](const Tensor& block) { return world.all_reduce({x}), block; }));
  }
  world.all_reduce({x});
  EXPECT_TRUE(holds(x, {size}));
}

}  // namespace
}  // namespace reel::test
