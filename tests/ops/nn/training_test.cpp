// Parameters, layers, checkpoints and labels. fixtures/make_training.py makes the references.
#include "tests/support/fixtures.h"
#include "tests/support/testing.h"

namespace reel::test {
namespace {

REEL_DEVICE_SUITE(Training);

TEST_P(Training, APyTorchStateDictLoadsAndGivesItsOutput) {
  const NamedTensors given = fixture_tensors("training.safetensors", device);
  nn::Parameters weights(f64());
  const nn::Conv1d encode(weights, "encode", 2, 4, 3, {.stride = 2, .padding = 1, .groups = 2});
  const nn::Prelu bend(weights, "bend", 4);
  const nn::GroupNorm group(weights, "group", 2, 4);
  const nn::Lstm first(weights, "lstm", 4, 3);
  const nn::Gru second(weights, "gru", 3, 2);
  const nn::Linear head(weights, "head", 2, 4, false);
  const nn::LayerNorm norm(weights, "norm", 4);
  const nn::ConvTranspose1d decode(weights, "decode", 4, 2, 3, {.stride = 2, .groups = 2});
  assign(weights.named(), strip_prefix("model.", given));
  const Tensor h = transpose(group(bend(encode(given.at("x")))), 1, 2);
  EXPECT_TRUE(
      close(decode(transpose(norm(head(second(first(h).y).y)), 1, 2)), given.at("y"), 1e-13));
}

TEST_P(Training, FunctionsAgreeWithPyTorchAndSciPy) {
  const NamedTensors given = fixture_tensors("training.safetensors", device);
  const auto expect = [&](const char* name, const Tensor& y) {
    EXPECT_TRUE(
        close(is_complex(y.dtype()) ? stack({real(y), imag(y)}, -1) : y, given.at(name), 1e-13))
        << name;
  };
  const Tensor x = given.at("x"), gain = given.at("gain"), z = complex(x, flip(x, 0));
  expect("functions", stack({sinh(x), cosh(x), asinh(x), rsqrt(abs(x))}, 0));
  expect("complex_functions", stack({sinh(z), cosh(z), rsqrt(z), polar(x, gain)}, 0));
  expect("diag_embed", diag_embed(slice(x, 2, 0, 3)));
  expect("glu", glu(x, 1));
  expect("rms_norm", rms_norm(x, gain));
  expect("hilbert", hilbert(x));
  expect("hilbert_odd", hilbert(x, 5, 1));
  expect("welch", welch(given.at("long")).power);
  expect("welch_short", welch(x).power);
  const PowerSpectrum chosen =
      welch(given.at("long"),
            {8000, hamming_window(50, f64()), {}, 10, 63, Detrend::Linear, Scaling::Spectrum});
  expect("welch_bins", chosen.frequencies);
  expect("welch_options", chosen.power);
  const PowerSpectrum two_sided = welch(z, {.nperseg = 6, .detrend = Detrend::None});
  expect("welch_complex_bins", two_sided.frequencies);
  expect("welch_complex", two_sided.power);
  expect("firwin", firwin(12, make({0.3}, {})));
  expect("firwin_high", firwin(11, make({0.3}), {.pass_zero = false}));
  expect("firwin_band",
         firwin(12, make({100, 300}), {hann_window(12, f64(), false), false, true, 1000}));
  expect("firwin_bands", firwin(13, make({0.1, 0.3, 0.5, 0.9}), {.scale = false}));
  EXPECT_ERROR("odd number of taps", firwin(12, make({0.3}), {.pass_zero = false}));
  EXPECT_ERROR("must rise", firwin(11, make({0.3, 0.3})).to_vector<double>());
  EXPECT_ERROR("strictly between 0 and 1", firwin(11, make({1})).to_vector<double>());
  EXPECT_ERROR("noverlap must be", welch(x, {.noverlap = 12}));
}

TEST_P(Training, SignalOpsHaveGradientsAndReplay) {
  const Function all = [](const Tensors& in) {
    return concat({abs(hilbert(in[0])), welch(in[0], {.nperseg = 4}).power,
                   firwin(5, in[1], {.pass_zero = false})},
                  0);
  };
  const Tensors inputs{randn({9}, f64()), make({0.2, 0.6})};
  EXPECT_NO_THROW(gradcheck(all, inputs));
  EXPECT_TRUE(identical(graphed(all)(inputs), all(inputs)));
}

TEST_P(Training, HyperbolicFunctionsKeepTheirDigitsAtBothEnds) {
  const std::vector<double> points{0, 1e-30, -1e-5, 0.3, -2, 40, 89.2, -1e9, 1e20, 3e38, INFINITY};
  const Tensor x = tensor(points, f32());
  const auto expect = [&](Tensor (*op)(const Tensor&), double (*value)(double),
                          double (*slope)(double)) {
    const Tensor dx = gradients_of_sum([&](const Tensors& in) { return op(in[0]); }, {x})[0];
    const auto ys = op(x).to_vector<float>(), slopes = dx.to_vector<float>();
    for (size_t i = 0; i < points.size(); ++i) {
      const double at = static_cast<float>(points[i]);
      for (const auto& [got, exact] : {std::pair{ys[i], value(at)}, {slopes[i], slope(at)}}) {
        if (std::abs(exact) > 3.5e38) {
          EXPECT_EQ(got, std::copysign(INFINITY, exact)) << at;
        } else {
          EXPECT_NEAR(got, exact, 6e-7 * std::abs(exact)) << at;
        }
      }
    }
  };
  expect(sinh, std::sinh, std::cosh);
  expect(cosh, std::cosh, std::sinh);
  expect(asinh, std::asinh, [](double at) { return 1 / std::hypot(at, 1); });
}

TEST(Parameters, StartAsPyTorchsDoAndRefuseMistakes) {
  manual_seed(0);
  nn::Parameters weights;
  const nn::Linear dense(weights, "dense", 100, 90);
  const nn::Conv1d conv(weights, "conv", 64, 64, 8, {.groups = 2});
  const nn::ConvTranspose1d up(weights, "up", 80, 36, 4);
  const nn::Gru gru_layer(weights, "rnn", 30, 49);
  for (const auto& [name, fan_in] : {std::pair{"dense.weight", 100},
                                     {"conv.weight", 256},
                                     {"up.weight", 144},
                                     {"rnn.weight_ih_l0", 49}}) {
    EXPECT_TRUE(holds(max(abs(weights[name])) * std::sqrt(fan_in), {1}, 0.01)) << name;
    EXPECT_TRUE(holds(var(weights[name]) * 3 * fan_in, {1}, 0.05)) << name;
  }
  EXPECT_TRUE(identical(Tensors(weights)[1], dense.bias));
  EXPECT_EQ(weights.add("pole", tensor({std::complex<double>(0, 1)})).dtype(), DType::Complex64);
  EXPECT_EQ(weights.add("head.bias", tensor({1})).dtype(), DType::Float32);

  const Tensor generator = rng_state();
  EXPECT_ERROR("no weight \"dense.bais\"; the nearest is \"dense.bias\"", weights["dense.bais"]);
  EXPECT_ERROR("\"pole\" is taken", weights.add("pole", zeros({1})));
  EXPECT_ERROR("\"head.bias\" is taken", nn::Linear(weights, "head", 2, 2));
  EXPECT_ERROR("3 channels cannot be cut into 2 groups",
               nn::Conv1d(weights, "c", 3, 4, 1, {.groups = 2}));
  EXPECT_ERROR("sizes must be from 1", nn::Lstm(weights, "l", 0, 4));
  EXPECT_ERROR("makes its own bias", nn::Conv1d(weights, "c", 1, 1, 1, {zeros({1})}));
  EXPECT_EQ(weights.named().size(), 12U);
  EXPECT_TRUE(identical(rng_state(), generator));
}

// Two weights of one shape, in either order.
struct TwinRun {
  nn::Parameters weights;
  Tensors twins;
  Adam adam;
  Graphed<std::function<Tensor()>> step;

  explicit TwinRun(Options options, const char* first = "a", const char* second = "b")
      : weights(options),
        twins{weights.add(first, ones({3})), weights.add(second, ones({3}))},
        adam(weights, {.lr = 0.1}),
        step(graphed(std::function<Tensor()>([this] {
          Tape tape;
          Tensor loss = sum(square(weights["a"] * randn_like(twins[0]) - 9 * weights["b"]));
          adam.zero_grad();
          tape.backward(loss);
          adam.step();
          return loss;
        }))) {}

  Tensor losses() {
    Tensors all(4);
    for (Tensor& loss : all) loss = step();
    return stack(all, 0);
  }
};

TEST_P(Training, ACheckpointResumesBitForBitByName) {
  const ScratchFolder folder;
  TwinRun run(f32()), swapped(f32(), "b", "a");
  run.losses();
  swapped.losses();
  run.adam.set_lr(0.03);
  save_checkpoint(folder / "c", run.weights, run.adam, {{"done", tensor({4})}});
  const Tensor wanted = run.losses();
  for (TwinRun* each : {&run, &swapped}) {
    const NamedTensors extra = load_checkpoint(folder / "c", each->weights, each->adam);
    EXPECT_TRUE(extra.size() == 1 && holds(extra.at("done"), {4}));
    EXPECT_TRUE(identical(each->losses(), wanted));
    EXPECT_EQ(each->step.stats().graphs_built, 1);
  }
}

TEST(Checkpoints, AMismatchIsNamedAndChangesNothing) {
  const ScratchFolder folder;
  TwinRun saved({});
  saved.losses();
  save_checkpoint(folder / "c", saved.weights, saved.adam);
  const auto expect_refusal = [&](const char* text, const NamedTensors& starts) {
    nn::Parameters weights;
    for (const auto& [name, start] : starts) weights.add(name, start);
    Adam adam(weights);
    const Tensor generator = rng_state();
    EXPECT_ERROR(text, load_checkpoint(folder / "c", weights, adam));
    EXPECT_TRUE(identical(weights["a"], starts.at("a")) && identical(rng_state(), generator));
  };
  manual_seed(9);
  expect_refusal("has \"weight.b\", which this run lacks", {{"a", ones({3})}});
  expect_refusal("lacks \"weight.bb\"; the nearest is \"weight.b\"",
                 {{"a", ones({3})}, {"bb", ones({3})}});
  expect_refusal("\"weight.b\" as Float32 of shape [3], and this run as Float32 of shape [4]",
                 {{"a", ones({3})}, {"b", ones({4})}});
  Sgd other(saved.weights);
  EXPECT_ERROR("lacks \"sgd.", load_checkpoint(folder / "c", saved.weights, other));
  Adam foreign({parameter(ones({2}))});
  EXPECT_ERROR("is not among the weights", save_checkpoint(folder / "c", saved.weights, foreign));
  const Adam grouped(
      std::vector<ParameterGroup<AdamOptions>>{{{saved.twins[0]}, {.lr = 1}}, {{saved.twins[1]}}});
  save_checkpoint(folder / "c", saved.weights, grouped);
  EXPECT_ERROR("keeps in one group", load_checkpoint(folder / "c", saved.weights, saved.adam));
  const auto old = folder.write("old", fixture("checkpoint-0.2.safetensors"));
  EXPECT_ERROR("was not written by save_checkpoint",
               load_checkpoint(old, saved.weights, saved.adam));
}

// The fixture is a TwinRun from seed 3 after four steps. Never remake it.
TEST_P(Training, TheStoredCheckpointOfVersion3GoesOnAsItsRunDoes) {
  const ScratchFolder folder;
  manual_seed(3);
  TwinRun run(f32()), resumed(f32());
  run.losses();
  const Tensor wanted = run.losses();
  const auto path = folder.write("c", fixture("checkpoint-0.3.safetensors"));
  EXPECT_TRUE(holds(load_checkpoint(path, resumed.weights, resumed.adam).at("done"), {4}));
  EXPECT_TRUE(close(resumed.losses(), wanted, 1e-5));
}

TEST(Labels, SayWhereAnErrorCameUp) {
  nn::Parameters weights;
  const nn::Linear head(weights, "head", 3, 2);
  const auto in_block = [&](const Tensor& x) {
    const Label block("block.3");
    return head(x);
  };
  EXPECT_ERROR("for x [4] [in block.3/head]", in_block(ones({4})));
  EXPECT_ERROR("linear: x is an undefined tensor [in block.3/head]", in_block({}));

  Tape tape;
  const Tensor x = ones({3}), y = in_block(x);
  assign(x, zeros({3}));
  EXPECT_ERROR("[in block.3/head]", tape.backward(sum(y)));

  auto lookup = graphed([](const Tensor& index) {
    const Label here("lookup");
    return index_select(ones({2}), 0, index);
  });
  lookup(tensor({1}));
  EXPECT_ERROR("out of range for size 2 [in lookup]", lookup(tensor({5})));

  auto outer = std::make_unique<Label>("outer");
  const Label inner("inner");
  outer.reset();
  EXPECT_ERROR("operator+: b is an undefined tensor [in inner]", x + Tensor());
}

TEST_P(Training, ProfilesKeepShapesLabelsAndDTypesApart) {
  nn::Parameters weights(f32());
  const nn::Linear first(weights, "a \"b\" \\ &\n", 5, 5), second(weights, "second", 5, 5);
  auto step = graphed(
      [&](const Tensor& x) {
        Tape tape;
        const Tensor y = square(second(first(x)));
        tape.backward(sum(y));
      },
      {.profile = true});
  step(ones({7, 5}, f32()));
  const std::string table = step.time_table();
  for (const char* row :
       {"matmul [in second]", "matmul_backward [in second]", "matmul [in a \"b\" \\ & ]"})
    EXPECT_NE(table.find(row), std::string::npos) << row << '\n' << table;
  EXPECT_NE(step.dot().find(R"(in a \"b\" \\ &amp; \n)"), std::string::npos) << step.dot();

  auto rolls = graphed(
      [&](const Tensor& x) {
        return Tensors{roll(x, 1), roll(slice(x, 0, 0, 3), 1), roll(x * make({0.5}), 1)};
      },
      {.profile = true});
  rolls(ones({7, 5}, f32()));
  for (const char* row :
       {"1  Float32     [7, 5]  ", "1  Float32     [3, 5]  ", "1  Float64     [7, 5]  "})
    EXPECT_NE(rolls.time_table().find(row), std::string::npos) << rolls.time_table();
}

TEST_P(Training, CropTakesABatchFromOneRecording) {
  const Tensor x = arange(10, f64()), offsets = tensor({7, 0, 2}, device);
  EXPECT_TRUE(identical(crop(x, offsets, 2), make({7, 8, 0, 1, 2, 3}, {3, 2})));
  EXPECT_TRUE(identical(crop(unsqueeze(x, 0), offsets, 2), crop(x, offsets, 2)));
  const Tensor stereo = stack({x, -x}, 0), pairs = crop(stereo, unsqueeze(offsets, 1), 1);
  EXPECT_TRUE(identical(pairs, make({7, -7, 0, -0.0, 2, -2}, {3, 2, 1})));
  EXPECT_TRUE(identical(crop(transpose(stereo, 0, 1), unsqueeze(offsets, 1), 1, 0),
                        transpose(pairs, 1, 2)));
  EXPECT_TRUE(
      holds(gradients_of_sum([&](const Tensors& in) { return crop(in[0], offsets, 3); }, {x})[0],
            {1, 1, 2, 1, 1, 0, 0, 1, 1, 1}));
  auto step =
      graphed([&, recording = ones({1 << 16}, f32())] { return crop(recording, offsets, 4); });
  step();
  EXPECT_LT(step.stats().arena_bytes, 4096);
}

TEST(BoundedFits, ReachSciPysMinimumWithoutLeavingTheirBounds) {
  const NamedTensors given = fixture_tensors("training.safetensors", Device::cpu());
  const Tensor low = tensor({-0.3, -HUGE_VAL, 0.0, -0.5, -HUGE_VAL, -0.1}),
               high = tensor({0.3, 0.2, HUGE_VAL, 0.5, HUGE_VAL, 0.1});
  for (int64_t i = 0; i < given.at("bounded").shape()[0]; ++i) {
    const auto residuals = [&](const Tensor& x) {
      EXPECT_TRUE(min(logical_and(x >= low, x <= high)).item<bool>());
      return matmul(select(given.at("matrices"), 0, i), x) - select(given.at("targets"), 0, i);
    };
    const auto eagerly = [&](const Tensor& x) { return sum(x).item<double>(), residuals(x); };
    const Fit fit = least_squares(eagerly, zeros_like(low), {.low = low, .high = high});
    EXPECT_TRUE(fit.converged && fit.iterations < 30) << i << ' ' << fit.iterations;
    EXPECT_TRUE(close(fit.x, select(given.at("bounded"), 0, i), 1e-9)) << i;
  }
}

TEST(BoundedFits, FollowACurvedValleyToABoundAndFixParameters) {
  const auto valley = [](const Tensor& x) {
    const Tensor a = select(x, 0, 0), b = select(x, 0, 1);
    return stack({10 * (b - square(a)), 1 - a}, 0);
  };
  // The example in SciPy's manual.
  const Fit fit = least_squares(valley, tensor({2.0, 2.0}), {.low = tensor({-HUGE_VAL, 1.5})});
  EXPECT_TRUE(fit.converged && holds(fit.x, {1.22437075, 1.5}, 1e-7));
  const Tensor corner = tensor({0.5F, 0.1F});
  const Fit fixed = least_squares(valley, corner, {.low = corner, .high = corner});
  EXPECT_TRUE(fixed.converged && identical(fixed.x, corner));
  EXPECT_ERROR("element 1 is 2, for [-inf, 1]",
               least_squares(valley, tensor({0.0, 2.0}), {.high = tensor({1})}));
  EXPECT_ERROR("low must be real and broadcast",
               least_squares(valley, corner, {.low = zeros({3})}));
}

}  // namespace
}  // namespace reel::test
