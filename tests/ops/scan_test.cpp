// scan against the plain loop that defines it.
#include <random>

#include "core/program/passes.h"
#include "tests/support/real_time.h"
#include "tests/support/testing.h"

namespace reel::test {
namespace {

Scanned unrolled(const Cell& cell, const Tensors& inputs, const Tensors& first_state,
                 ScanOptions options) {
  std::vector<Tensors> steps;
  for (const Tensor& x : inputs) steps.push_back(unbind(x, options.axis));
  const size_t length = steps[0].size();
  std::vector<Tensors> outputs;
  Scanned result{{}, first_state};
  for (size_t turn = 0; turn < length; ++turn) {
    const size_t t = options.reverse ? length - 1 - turn : turn;
    Tensors now;
    for (const Tensors& x : steps) now.push_back(x[t]);
    const Scanned next = cell(now, result.state);
    result.state = next.state;
    outputs.resize(next.y.size(), Tensors(length));
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i][t] = next.y[i];
  }
  for (const Tensors& each : outputs) result.y.push_back(stack(each, options.axis));
  return result;
}

using Looper = Scanned (*)(const Cell&, const Tensors&, const Tensors&, ScanOptions);
/// A scan of some of the tensors, whose cell captures the others.
using Looped = std::function<Scanned(Looper, const Tensors&)>;

// The results, and the gradients of a sum that weighs each of their elements differently.
Tensors with_gradients(const Looped& model, Looper loop, const Tensors& given) {
  Tape tape;
  Tensors leaves;
  for (const Tensor& each : given) leaves.push_back(tape.watch(each));
  auto [all, state] = model(loop, leaves);
  all.insert(all.end(), state.begin(), state.end());
  Tensor loss = 0 * sum(real(leaves[0]));
  for (const Tensor& each : all) {
    const Tensor weights = cos(arange(each.numel(), {DType::Float64, each.device()}));
    if (!is_integer(each.dtype())) loss = loss + sum(reshape(real(each), {-1}) * weights);
  }
  for (const Tensor& gradient : tape.grad(loss, leaves)) all.push_back(gradient);
  return all;
}

class Scans : public OnEachDevice {
 protected:
  void TearDown() override {
    detail::compiler_settings().cache_bytes = detail::CompilerSettings().cache_bytes;
  }

  /// Returns the graph's picture.
  static std::string expect_as_unrolled(const Looped& model, const Tensors& given,
                                        double tolerance = 1e-11) {
    const auto from_seed = [](const auto& work) { return manual_seed(1), work(); };
    const auto scanned = [&] { return with_gradients(model, scan, given); };
    const auto step = graphed(scanned, {.audit = Audit::Always});
    const Tensors expected = from_seed([&] { return with_gradients(model, unrolled, given); }),
                  eager = from_seed(scanned);
    step();
    const Tensors replayed = from_seed(step);
    EXPECT_EQ(eager.size(), expected.size());
    for (size_t i = 0; i < eager.size(); ++i) {
      EXPECT_EQ(eager[i].dtype(), expected[i].dtype());
      EXPECT_TRUE(close(eager[i], expected[i], tolerance)) << "tensor " << i;
      EXPECT_TRUE(identical(replayed[i], eager[i])) << "tensor " << i;
    }
    EXPECT_EQ(step.stats().graphs_built, 1);
    return step.dot();
  }
};
INSTANTIATE_TEST_SUITE_P(, Scans, ::testing::Values("cpu", "cuda"),
                         [](const auto& each) { return std::string(each.param); });

bool is_one_kernel(const std::string& dot) {
  return dot.find("scan") != std::string::npos && dot.find("stepwise") == std::string::npos;
}

// The tensors are x, the gain, the feedback and the first state of each stage.
Scanned ladder(Looper loop, const Tensors& t) {
  const auto cell = [&](const Tensors& x, Tensors s) -> Scanned {
    Tensor in = tanh(x[0] - 4 * sigmoid(t[2]) * s[3]);
    for (int i = 0; i < 4; ++i) {
      s[i] = s[i] + t[1] * (in - s[4 + i]);
      in = s[4 + i] = tanh(s[i]);
    }
    return {{s[3]}, s};
  };
  return loop(cell, {t[0]}, Tensors(8, t[3]), {});
}

// The tensors are the drive [B, T, 4 H], the weight and the first state.
Scanned lstm_cell(Looper loop, const Tensors& t) {
  const auto cell = [&](const Tensors& x, const Tensors& s) -> Scanned {
    const Tensors gate = chunk(x[0] + linear(s[0], t[1]), 4, 1);
    const Tensor c = sigmoid(gate[1]) * s[1] + sigmoid(gate[0]) * tanh(gate[2]),
                 h = sigmoid(gate[3]) * tanh(c);
    return {{h}, {h, c}};
  };
  return loop(cell, {t[0]}, {t[2], t[2]}, {.axis = 1});
}

TEST_P(Scans, ALadderFilterIsOneKernelEachWay) {
  for_each_simd_target(device, [&] {
    for (const int64_t rows : {1, 8, 192}) {
      const Options options = rows == 8 ? f32() : f64();
      const Tensors given{randn({rows, device.is_cuda() || rows > 8 ? 21 : 300}, options),
                          full({}, 0.3, options), randn({rows}, options) - 1,
                          randn({rows}, options)};
      EXPECT_TRUE(is_one_kernel(expect_as_unrolled(ladder, given, rows == 8 ? 2e-5 : 1e-11)))
          << rows;
    }
  });
}

TEST_P(Scans, ARecurrentLayerIsOneKernelEachWay) {
  for_each_simd_target(device, [&] {
    for (const auto& [rows, units] : {std::pair(1, 3), {16, 21}}) {
      const Tensors given{randn({rows, 7, 4 * units}, f64()),
                          randn({4 * units, units}, f64()) / units, randn({rows, units}, f64())};
      EXPECT_TRUE(is_one_kernel(expect_as_unrolled(lstm_cell, given))) << rows;
    }
  });
}

TEST_P(Scans, LargeStatesAreFoundAgainInBlocks) {
  detail::compiler_settings().cache_bytes = device.is_cuda() ? 1 : 256;
  for (const auto& [length, reverse] : {std::pair(36, false), {37, false}, {37, true}}) {
    const Looped selective = [reverse](Looper loop, const Tensors& t) {
      const auto cell = [&](const Tensors& x, const Tensors& s) -> Scanned {
        const Tensor h = exp(-unsqueeze(square(x[0]), -1) * exp(t[2])) * s[0] +
                         unsqueeze(x[0], -1) * unsqueeze(x[1], 1);
        return {{sum(h * unsqueeze(x[1], 1), -1)}, {h}};
      };
      return loop(cell, {t[0], t[1]}, {t[3]}, {.axis = 1, .reverse = reverse});
    };
    const std::string dot =
        expect_as_unrolled(selective, {randn({2, length, 9}, f64()), randn({2, length, 8}, f64()),
                                       randn({9, 8}, f64()), randn({2, 9, 8}, f64())});
    EXPECT_NE(dot.find("stepwise"), std::string::npos);
  }
}

// Over states and inputs of shape [rows, width].
class RandomCell {
 public:
  RandomCell(unsigned seed, const Tensors& captured, bool takes_any_op)
      : engine_(seed), captured_(captured), takes_any_op_(takes_any_op) {}

  Scanned operator()(const Tensors& x, const Tensors& state) {
    pool_ = state;
    pool_.insert(pool_.end(), x.begin(), x.end());
    for (int64_t left = 2 + below(10); left > 0; --left) pool_.push_back(computed());
    Scanned next{{pool_.back(), select(pick(), 1, 0)}, {}};
    for (size_t i = 0; i < state.size(); ++i)
      next.state.push_back(below(4) == 0 ? state[below(std::ssize(state))] : tanh(pick()));
    return next;
  }

 private:
  int64_t below(int64_t limit) { return static_cast<int64_t>(engine_() % limit); }
  Tensor pick() { return pool_[below(2) == 0 ? pool_.size() - 1 : below(std::ssize(pool_))]; }

  Tensor computed() {
    const Tensor x = pick(), y = pick();
    const Tensor &gain = captured_[0], &by_row = captured_[1], &bias = captured_[2],
                 &mix = captured_[3];
    const int64_t width = x.shape()[1], cut = below(width + 1);
    switch (below(takes_any_op_ ? 22 : 17)) {
      case 0: return x + y;
      case 1: return x * y - 0.5;
      case 2: return x * exp(gain) + bias;
      case 3: return sin(x) * by_row;
      case 4: return x / (square(y) + softplus(bias));
      case 5: return where(x > y + 0.1, x, 0.1 * y);
      case 6: return maximum(sigmoid(x), relu(y)) - abs(y);
      case 7: return linear(x, mix, bias);
      case 8: return matmul(tanh(x), transpose(mix * gain, 0, 1));
      case 9: return x - mean(y, 1, true);
      case 10: return concat({slice(x, 1, cut, width), -slice(y, 1, 0, cut)}, 1);
      case 11: return flip(x, 1) * unsqueeze(select(y, 1, width - 1), 1);
      case 12: return squeeze(matmul(unsqueeze(tanh(x), 1), unsqueeze(sin(y), 2) * mix), 1);
      case 13: return below(2) == 0 ? x + mean(y, 0) : x * mean(square(y));
      case 14:
        return cast(cast(x, DType::Float64) * 0.7, x.dtype()) +
               cast(cast(y > 0, DType::Int32), x.dtype());
      case 15: return log1p(square(x)) + clamp(y, -0.5, 0.5);
      case 16: return broadcast_to(bias, x.shape());
      case 17: return softmax(x + y);
      case 18: return irfft(rfft(x) * rfft(bias), width);
      case 19: return roll(x, 1) * (1 + rand_like(x));
      case 20: return imag(exp(complex(tanh(x), y) * gain));
      default: return lfilter(bias, tensor({1.0, 0.5}, x.options()), x);
    }
  }

  std::mt19937 engine_;
  Tensors captured_, pool_;
  bool takes_any_op_;
};

TEST_P(Scans, RandomCellsAgreeWithTheUnrolledLoop) {
  const char* wanted = std::getenv("REEL_RANDOM_PROGRAMS");
  const int count = wanted != nullptr ? std::stoi(wanted) : device.is_cuda() ? 8 : 100;
  unsigned seed = 0;
  for_each_simd_target(device, [&] {
    for (int trial = 0; trial < count && !HasFailure(); ++trial, ++seed) {
      SCOPED_TRACE(seed);
      std::mt19937 engine(~seed);
      const auto one_of = [&](std::initializer_list<int64_t> sizes) {
        return sizes.begin()[engine() % sizes.size()];
      };
      const int64_t rows = one_of({1, 2, 5, device.is_cuda() ? 6 : 32}),
                    width = one_of({1, 2, 7, 16, 19}), length = one_of({1, 2, 5, 11});
      const ScanOptions options{.axis = one_of({0, 1, -1}), .reverse = engine() % 3 == 0};
      const bool takes_any_op = seed % 4 == 3;
      detail::compiler_settings().cache_bytes = one_of({4 << 10, 256 << 10});
      const auto noise = [&](const Shape& shape) { return 0.5 * randn(shape, f64()); };
      const auto sequence = [&] {
        return stack(unbind(noise({length, rows, width})), options.axis);
      };
      const Tensors given{
          noise({}),  noise({rows, 1}), noise({width}),       noise({width, width}) / width,
          sequence(), sequence(),       noise({rows, width}), noise({rows, width})};
      const Looped model = [&](Looper loop, const Tensors& t) {
        const auto cell = [&](const Tensors& x, const Tensors& state) {
          return RandomCell(seed, t, takes_any_op)(x, state);
        };
        return loop(cell, {t[4], t[5]}, {t[6], t[7]}, options);
      };
      const std::string dot = expect_as_unrolled(model, given, 1e-9);
      EXPECT_TRUE(takes_any_op || is_one_kernel(dot));
    }
  });
}

TEST_P(Scans, CellsMayDrawCountNestAndDifferentiate) {
  const Looped model = [](Looper loop, const Tensors& t) {
    const auto cell = [&](const Tensors& x, const Tensors& s) -> Scanned {
      Tape tape;
      const Tensor v = tape.watch(s[0]), slope = tape.grad(sum(cos(v * t[1])), {v})[0];
      const auto inner = [&](const Tensors& u, const Tensors& total) -> Scanned {
        return {{total[0]}, {tanh(total[0] * t[1] + u[0])}};
      };
      const Tensor mixed = loop(inner, {dropout(x[0] + slope)}, {mean(s[0])}, {}).y[0];
      return {{mixed, s[1], t[1]}, {mixed + index_select(t[2], 0, remainder(s[1], 3)), s[1] + 1}};
    };
    Scanned result = loop(cell, {t[0]}, {t[2], zeros({1}, {DType::Int64, t[0].device()})}, {});
    result.y.push_back(rand({}, t[0].options()));
    return result;
  };
  expect_as_unrolled(model, {randn({3, 6}, f64()), full({}, 0.7, f64()), randn({3}, f64())});
}

TEST_P(Scans, HaveHigherDerivativesAndTangents) {
  const Tensor x = randn({2, 6}, f64()), start = make({0.3, -0.5, 0.2, 0.1});
  const auto loss_by = [&](Looper loop) {
    return [=](const Tensor& p) {
      return sum(square(
          ladder(loop, {x * select(p, 0, 3), select(p, 0, 0), select(p, 0, 1), slice(p, 0, 2, 4)})
              .y[0]));
    };
  };
  EXPECT_TRUE(close(jvp(loss_by(scan), start, start), jvp(loss_by(unrolled), start, start), 1e-12));
  EXPECT_TRUE(close(hessian(loss_by(scan), start), hessian(loss_by(unrolled), start), 1e-11));
  if (device.is_cuda()) return;
  const auto third = [&](Looper loop) {
    return jvp([&](const Tensor& p) { return hvp(loss_by(loop), p, start); }, start, start);
  };
  EXPECT_TRUE(close(third(scan), third(unrolled), 1e-10));
}

TEST_P(Scans, CanBeFitted) {
  const Tensor x = randn({1, 60}, f64());
  const auto output = [&](const Tensor& p) {
    return ladder(scan, {x, select(p, 0, 0), select(p, 0, 1), zeros({1}, f64())}).y[0];
  };
  const Tensor target = output(make({0.4, -0.3}));
  const Fit fit =
      least_squares([&](const Tensor& p) { return output(p) - target; }, make({0.3, -1}));
  EXPECT_TRUE(holds(fit.x, {0.4, -0.3}, 1e-8));
}

TEST_P(Scans, AMaskedNanGivesNoGradient) {
  const Looped model = [](Looper loop, const Tensors& t) {
    const auto cell = [&](const Tensors& x, const Tensors& s) -> Scanned {
      const Tensor next = where(x[0] > 0, tanh(linear(sqrt(x[0]), t[1]) * s[0]), s[0]);
      return {{next}, {next}};
    };
    return loop(cell, {t[0]}, {t[2]}, {.axis = 0});
  };
  const Tensor x = broadcast_to(make({1, -1, 2, -3}, {4, 1, 1}), {4, 2, 3});
  const Tensors given{x, randn({3, 3}, f64()), randn({2, 3}, f64())};
  expect_as_unrolled(model, given);
  EXPECT_TRUE(isfinite(sum(with_gradients(model, scan, given)[3])).item<bool>());
}

TEST_P(Scans, TakeEmptyInputsAndNoState) {
  const auto doubling = [](const Tensors& x, const Tensors& state) {
    return Scanned{{2 * x[0]}, state};
  };
  const Scanned none = scan(doubling, {zeros({3, 0}, f32())}, {make({5})});
  EXPECT_EQ(none.y[0].shape(), Shape({3, 0}));
  EXPECT_TRUE(holds(none.state[0], {5}));
  EXPECT_EQ(scan(doubling, {zeros({0, 4}, f32())}, {}).y[0].shape(), Shape({0, 4}));
  EXPECT_TRUE(holds(scan(doubling, {make({1, 2, 3})}, {}).y[0], {2, 4, 6}));
  EXPECT_TRUE(
      scan([](const Tensors&, const Tensors&) { return Scanned(); }, {make({1})}, {}).y.empty());
}

TEST_P(Scans, RefuseWhatOneRecordingCannotDo) {
  const Tensor x = randn({2, 5}, f64()), first = zeros({2}, f64()), outside = zeros({2}, f64());
  const auto run = [&](const std::function<Tensor(const Tensor&, const Tensor&)>& next) {
    return scan(
        [&](const Tensors& in, const Tensors& s) { return Scanned{{}, {next(in[0], s[0])}}; }, {x},
        {first});
  };
  EXPECT_ERROR("scan: state 0 goes into the cell as Float64 [2] and comes out as Float64 []",
               run([](const auto&, const auto& s) { return sum(s); }));
  EXPECT_ERROR("comes out as Float32 [2]",
               run([](const auto&, const auto& s) { return cast(s, DType::Float32); }));
  EXPECT_ERROR("scan: state 0 of the cell is an undefined",
               run([](const auto&, const auto&) { return Tensor(); }));
  EXPECT_ERROR("scan: the cell cannot read a tensor's values",
               run([](const Tensor& in, const auto& s) { return s * sum(in).item<double>(); }));
  EXPECT_ERROR("scan: the cell cannot write to a tensor that it captures",
               run([&](const auto& in, const auto& s) { return assign(outside, in), s; }));
  EXPECT_ERROR("or is given", run([&](const auto& in, const auto& s) { return assign(s, in), s; }));
  EXPECT_TRUE(holds(outside + first, {0, 0}));
  const auto keeping = [](const Tensors&, const Tensors& s) { return Scanned{{}, s}; };
  EXPECT_ERROR("scan: the inputs must be equally long", scan(keeping, {x, slice(x, 1, 0, 4)}, {}));
  EXPECT_ERROR("scan: needs at least one input", scan(keeping, {}, {first}));
  EXPECT_ERROR("scan: axis 2", scan(keeping, {x}, {}, {.axis = 2}));
  EXPECT_ERROR("given 1 states, but returned 0",
               scan([](const Tensors&, const Tensors&) { return Scanned(); }, {x}, {first}));
  EXPECT_ERROR("is out of range", {
    run([&](const auto& in, const auto& s) {
      return index_select(s, 0, cast(100 * abs(in), DType::Int64));
    });
    synchronize(device);
  });

  Tape tape;
  const Tensor gain = parameter(make({0.5})), loss = sum(run([&](const auto& in, const auto& s) {
                                                           return in + gain * s + outside * s;
                                                         }).state[0]);
  assign(outside, first + 1);
  EXPECT_ERROR("scan: a tensor that its gradient needs was changed", tape.backward(loss));
}

TEST(HostScans, RecordTheSameForAnyLength) {
  const auto stats_for = [](int64_t length) {
    const Tensors given{randn({4, length}), full({}, 0.3), zeros({4}), zeros({4})};
    const auto step = graphed([&] { return with_gradients(ladder, scan, given); });
    step();
    return step.stats();
  };
  const GraphStats shorter = stats_for(20000), longer = stats_for(200000);
  EXPECT_LE(longer.commands, shorter.commands + 2);
  // Eight states, and the test's own few arrays of doubles.
  EXPECT_LE(longer.arena_bytes, 4 * 200000 * (8 + 5) * int64_t{sizeof(float)});
}

TEST(HostScans, DoNotDependOnTheThreadCount) {
  const Tensors given{randn({32, 200, 64}), randn({64, 16}) / 4, randn({32, 16})};
  const int most_threads = num_threads();
  const Tensors together = with_gradients(lstm_cell, scan, given);
  set_num_threads(1);
  const Tensors alone = with_gradients(lstm_cell, scan, given);
  set_num_threads(most_threads);
  for (size_t i = 0; i < alone.size(); ++i) EXPECT_TRUE(identical(alone[i], together[i]));
}

TEST(HostScans, PlayInAProcessor) {
  for (const bool is_stepwise : {false, true}) {
    const Tensor x = randn({2, 200}), state = zeros({2});
    const Cell cell = [=](const Tensors& in, const Tensors& s) {
      const Tensor next = tanh(in[0] + 0.9 * (is_stepwise ? roll(s[0], 1) : s[0]));
      return Scanned{{next}, {next}};
    };
    Processor processor(
        [&](const Tensor& block) {
          const Scanned result = scan(cell, {block}, {state});
          assign(state, result.state[0]);
          return result.y[0];
        },
        {2, 64});
    const Channels signal(x);
    const std::vector<int64_t> blocks{64, 1, 37, 64, 34};
    EXPECT_TRUE(is_real_time_safe([&] { signal.play(processor, blocks); }));
    assign(state, zeros({2}));
    EXPECT_TRUE(identical(played(processor, x), scan(cell, {x}, {zeros({2})}).y[0]));
  }
}

}  // namespace
}  // namespace reel::test
