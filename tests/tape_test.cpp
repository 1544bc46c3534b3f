#include "tests/support/testing.h"

namespace reel::test {
namespace {

REEL_DEVICE_SUITE(Taping);

TEST_P(Taping, AddsToEachParameter) {
  const Tensor w = parameter(make({1, 2})), unused = parameter(make({5}));
  for (int pass = 0; pass < 2; ++pass) {
    Tape tape;
    tape.backward(sum(w * w + w));
  }
  EXPECT_TRUE(holds(w.grad(), {6, 10}));
  EXPECT_TRUE(holds(unused.grad(), {0}));
}

TEST_P(Taping, GradAddsToNothingAndReturnsItsOwnMemory) {
  const Tensor w = parameter(make({1, 2})), dy = make({3, 4});
  Tape tape;
  const Tensor x = tape.watch(make({0, 0})), idle = tape.watch(make({0}));
  const Tensors gradients = tape.grad(w + x, {w, x, idle}, dy);
  assign(gradients[0], make({0, 0}));
  EXPECT_TRUE(holds(concat({dy, gradients[1], gradients[2], w.grad()}, 0), {3, 4, 3, 4, 0, 0, 0}));
}

TEST_P(Taping, LeavesOutWhatIsNotTaped) {
  const Tensor w = parameter(make({3}));
  const Tensor before = w * 2;
  Tensor earlier;
  {
    const Tape other;
    earlier = w * 5;
  }
  Tape tape;
  Tensor quiet;
  {
    const NoGrad untaped;
    quiet = w * 7;
  }
  tape.backward(before + earlier + quiet + detach(w) + w);
  EXPECT_TRUE(holds(w.grad(), {1}));
}

TEST_P(Taping, Nests) {
  const Tensor w = parameter(make({3}));
  Tape outer;
  const Tensor doubled = w * 2;
  Tensor y, slope;
  {
    Tape inner;
    y = doubled * w;
    slope = inner.grad(y, {w})[0];
  }
  EXPECT_TRUE(holds(slope, {6}));
  outer.backward(y);
  EXPECT_TRUE(holds(w.grad(), {12}));

  Tape second;
  {
    Tape inner;
    slope = inner.grad(w * w, {w})[0];
  }
  EXPECT_ERROR("gradients of gradients", second.backward(slope + w));
}

TEST_P(Taping, RefusesMistakesAndChangesNothing) {
  const Tensor w = parameter(make({1, 2})), x = make({3, 4});
  EXPECT_ERROR("must be a real scalar, got Float64 of shape [2]", Tape tape; tape.backward(w * x));
  EXPECT_ERROR("depends on no parameter", Tape tape; tape.backward(sum(x)));
  EXPECT_ERROR("depends on no parameter", Tape tape; tape.backward(sum(tape.watch(x))));
  EXPECT_ERROR("already given", Tape tape; const auto y = sum(w); tape.grad(y, {w});
               tape.backward(y));
  EXPECT_ERROR("multiply: a tensor that its gradient needs was changed in place", Tape tape;
               const auto y = sum(w * x) + sum(w); assign(slice(x, 0, 0, 1), make({0}));
               tape.backward(y));
  EXPECT_ERROR("taped result of shape [2] was changed in place", const Tape tape;
               const auto h = w + 1; assign(h, x); sum(h));
  EXPECT_ERROR("not on this tape", Tape tape; tape.grad(sum(w), {x}));
  EXPECT_ERROR("only floating and complex", parameter(tensor({1}, device)));
  EXPECT_ERROR("not a parameter", x.grad());
  EXPECT_TRUE(holds(w.grad(), {0, 0}));
}

TEST_P(Taping, KeepsADeadBranchFinite) {
  const Tensor x = parameter(make({0, 4}));
  Tape tape;
  tape.backward(sum(where(x > 0, sqrt(x) + log(x) + 4 / x, 0) + abs(complex(x, x * 0))));
  EXPECT_TRUE(holds(x.grad(), {0, 1.25}));
}

TEST_P(Taping, CrossesDevices) {
  const Tensor w = parameter(tensor({2.0}));
  Tape tape;
  tape.backward(square(to(w, device)));
  EXPECT_TRUE(holds(w.grad(), {4}));
}

TEST_P(Taping, GradcheckFindsAWrongCustomGradient) {
  const auto cube_with_slope = [](double factor) -> Function {
    return [factor](const Tensors& inputs) {
      return custom_gradient(
          inputs, [](const Tensors& in) { return Tensors{pow(in[1], 3)}; },
          [factor](const Tensors& in, const Tensors&, const Tensors& g) {
            return Tensors{{}, g[0] * factor * square(in[1])};
          })[0];
    };
  };
  gradcheck(cube_with_slope(3), {make({1}), make({0, 2})});
  gradcheck([](const Tensors& in) { return exp(in[0]) * conj(in[0]); },
            {randn({3}, {DType::Complex64, device})});
  EXPECT_ERROR("input 1, element 1", gradcheck(cube_with_slope(2), {make({1}), make({0, 2})}));
}

TEST(HostTaping, SurvivesAMillionOps) {
  const Tensor w = parameter(tensor({0.0}));
  Tape tape;
  Tensor total = w;
  for (int i = 0; i < 1'000'000; ++i) total = total + w;
  tape.backward(total);
  EXPECT_TRUE(holds(w.grad(), {1'000'001}));
}

}  // namespace
}  // namespace reel::test
