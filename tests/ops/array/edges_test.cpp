// What elementwise functions and their gradients do with NaNs, ties and extreme values.
#include <cmath>

#include "tests/support/testing.h"

namespace reel::test {
namespace {

REEL_DEVICE_SUITE(ElementwiseEdges);

TEST_P(ElementwiseEdges, ANanOperandIsNeverIgnored) {
  for_each_simd_target(device, [&] {
    const Tensor x = make({1, 2}), nans = make({NAN, NAN});
    const Tensor low = make({NAN, 0}), high = make({3, NAN});
    for (const Tensor& y :
         {clamp(x, low, high), clamp(nans, x, x), clamp(x, NAN, 3), clamp(x, 0, NAN),
          clamp(x, NAN, std::nullopt), clamp(x, std::nullopt, NAN), maximum(x, NAN),
          maximum(NAN, x), minimum(x, NAN), minimum(NAN, x), relu(nans), sign(nans),
          pow(x + 1, NAN), pow(nans, 2.5),
          gradient_of([](const Tensor& p) { return pow(0, p); }, nans),
          gradient_of([](const Tensor& base) { return pow(base, NAN); }, x - 1)})
      EXPECT_TRUE(holds(y, {NAN, NAN}));
    // These gradients are PyTorch's.
    EXPECT_TRUE(
        holds(gradient_of([&](const Tensor& v) { return clamp(v, low, high); }, x), {0, 0}));
    EXPECT_TRUE(holds(gradient_of([](const Tensor& v) { return maximum(v, NAN); }, x), {1, 1}));
    EXPECT_TRUE(holds(gradient_of(relu, make({NAN, -1}), make({1, NAN})), {1, 0}));
  });
}

TEST_P(ElementwiseEdges, ClampGivesItsGradientToTheOperandItChose) {
  Tape tape;
  const Tensors in{tape.watch(make({0, 1, 2, 3, 0, 0})), tape.watch(make({1, 1, 1, 1, 1, 3})),
                   tape.watch(make({2, 2, 2, 2, 1, 2}))};
  const Tensor y = clamp(in[0], in[1], in[2]);
  EXPECT_TRUE(holds(y, {1, 1, 2, 2, 1, 2}));
  const Tensors gradients = tape.grad(sum(y), in);
  EXPECT_TRUE(holds(gradients[0], {0, 1, 1, 0, 0, 0}));
  EXPECT_TRUE(holds(gradients[1], {1, 0, 0, 0, 1, 0}));
  EXPECT_TRUE(holds(gradients[2], {0, 0, 0, 1, 0, 1}));
}

TEST_P(ElementwiseEdges, APoolGivesItsGradientToTheEarliestMaximum) {
  const Tensor x = make({2, 2, 1, 3, 3, 3, 0});
  const auto pooled = [&](int64_t size, int64_t stride) {
    return gradient_of([=](const Tensor& v) { return max_pool1d(v, size, stride); }, x);
  };
  EXPECT_TRUE(holds(pooled(2, 2), {1, 0, 0, 1, 1, 0, 0}));
  EXPECT_TRUE(holds(pooled(3, 2), {1, 0, 0, 1, 1, 0, 0}));
  EXPECT_TRUE(holds(pooled(4, 1), {0, 0, 0, 4, 0, 0, 0}));
}

TEST_P(ElementwiseEdges, ASaturatingFunctionLetsItsArgumentChange) {
  for (const auto op : std::initializer_list<Tensor (*)(const Tensor&)>{tanh, sigmoid, expm1}) {
    const Tensor x = make({-1, 0.5}), expected = gradient_of(op, x);
    Tape tape;
    const Tensor leaf = tape.watch(x), loss = sum(op(leaf));
    assign(x, make({7, 7}));
    EXPECT_TRUE(close(tape.grad(loss, {leaf})[0], expected, 1e-14));
  }
}

TEST_P(ElementwiseEdges, FiniteStepsWriteNothingNonFinite) {
  const auto passes = [](const Function& op, const Tensors& inputs) {
    const auto step = [&] {
      Tape tape;
      Tensors leaves;
      for (const Tensor& input : inputs) leaves.push_back(tape.watch(input));
      const Tensor y = op(leaves);
      Tensors results = tape.grad(y, leaves, ones_like(y));
      results.push_back(y);
      return results;
    };
    EXPECT_NO_THROW(graphed(step, {.check_finite = true})()) << inputs[0];
  };
  const Tensor bases = make({0, 0, 0, 2}), exponents = make({0, 1, 3, 0});
  passes([](const Tensors& in) { return pow(in[0], in[1]); }, {bases, exponents});
  passes([](const Tensors& in) { return pow(in[0], in[1]); }, {complex(bases, bases), exponents});
  passes([](const Tensors& in) { return pow(in[0], 0) + pow(0, in[0]); }, {bases});
  passes([](const Tensors& in) { return abs(in[0]) + angle(in[0]); }, {complex(bases, bases)});
  const Tensor extremes = make({-1.7e308, 0, 1.7e308});
  passes([](const Tensors& in) { return softmax(in[0]); }, {extremes});
  passes([](const Tensors& in) { return tanh(in[0]) + sigmoid(in[0]) + softplus(in[0]); },
         {extremes});
  passes([](const Tensors& in) { return log_softmax(in[0]) + softmax(in[0]); },
         {zeros({2, 0}, f64())});
  passes([](const Tensors& in) { return cross_entropy(in[0], in[1]); },
         {make({1e4, -1e4}), make({1, 0})});
  passes([](const Tensors& in) { return dropout(in[0], 1 - 1e-12); }, {extremes});
  const Tensor silence = zeros({1, 32}, f32());
  passes(
      [](const Tensors& in) {
        return multi_resolution_stft_loss(in[0], in[1], {{{16, 8, 16}}}) + l1_loss(in[0], in[1]) +
               esr_loss(in[0], in[1]) + si_sdr_loss(in[0], in[1]);
      },
      {silence, clone(silence)});
}

}  // namespace
}  // namespace reel::test
