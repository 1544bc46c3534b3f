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
  second.backward(slope + w);
  EXPECT_TRUE(holds(w.grad(), {15}));
}

TEST_P(Taping, DifferentiatesAnInnerSeedAndAnInnerBackward) {
  const Tensor w = parameter(make({1, 2, 3})), earlier_view = slice(w.grad(), 0, 0, 2);
  {
    Tape outer;
    const Tensor v = outer.watch(make({1, 1, 1}));
    Tensor slope;
    {
      Tape inner;
      const Tensor x = inner.watch(make({1, 2, 3}));
      slope = inner.grad(x * x, {x}, v)[0];
    }
    EXPECT_TRUE(holds(outer.grad(sum(slope), {v})[0], {2, 4, 6}));
  }
  const auto outer_gradient = [&](const std::function<Tensor()>& term) {
    Tape outer;
    {
      Tape inner;
      inner.backward(sum(pow(w, 3)));
    }
    return outer.grad(sum(term()) + sum(w), {w})[0];
  };
  EXPECT_TRUE(holds(outer_gradient([&] { return w.grad(); }), {7, 13, 19}));
  EXPECT_TRUE(holds(outer_gradient([&] { return Tensor(earlier_view); }), {7, 13, 1}));
  EXPECT_TRUE(holds(outer_gradient([&] { return detach(w.grad()); }), {1, 1, 1}));
}

TEST_P(Taping, FollowsAGradientBetweenInnerTapes) {
  const Tensor w = parameter(make({1, 2})), earlier_view = flip(w.grad(), 0);
  Sgd sgd({w});
  const auto curvature_after = [&](const std::function<void()>& between) {
    sgd.zero_grad();
    Tape outer;
    for (const int power : {3, 2}) {
      Tape inner;
      inner.backward(sum(pow(w, power)));
      (void)sum(earlier_view);
      if (power == 3) between();
    }
    return outer.grad(sum(earlier_view), {w})[0];
  };
  EXPECT_TRUE(holds(curvature_after([] {}), {8, 14}));
  EXPECT_TRUE(holds(curvature_after([&] { sgd.zero_grad(); }), {2, 2}));
  EXPECT_ERROR("changed in place", curvature_after([&] { clip_grad_norm({w}, 1); }));

  Tape outer;
  EXPECT_ERROR("already given",
               jvp([&](const Tensor& x) { return outer.backward(sum(w)), x; }, w, w));
}

TEST_P(Taping, AddsUpFramesThatWereMadeBeforeIt) {
  const Tensor w = parameter(make({1, 2, 3, 4, 5})), frames = frame(slice(w, 0, 1, 5), 3, 1);
  Tape outer;
  Tensor slope;
  {
    Tape inner;
    slope = inner.grad(sum(pow(frames, 3)), {w})[0];
  }
  EXPECT_TRUE(holds(slope, {0, 12, 54, 96, 75}));
  EXPECT_TRUE(holds(outer.grad(sum(slope), {w})[0], {0, 12, 36, 48, 30}));
}

TEST_P(Taping, SeesViewsThatWereMadeBeforeIt) {
  const Tensor w = parameter(make({1, 2, 3})), head = slice(w, 0, 0, 2);
  for (const double total : {2.0, 4.0}) {
    Tape tape;
    tape.backward(sum(2 * head) + 0 * sum(w));
    EXPECT_TRUE(holds(w.grad(), {total, total, 0}));
  }

  const Tensor z = parameter(randn({4, 6}, {DType::Complex128, device}));
  const std::function<Tensor()> views[] = {
      [&] { return flip(transpose(z, 0, 1), 1); },
      [&] { return imag(reshape(slice(z, 1, 1, 6, 2), {2, 6})); },
      [&] { return broadcast_to(unsqueeze(real(select(z, 0, -1)), 1), {2, 6, 3}); },
      [&] { return slice(z, 0, 2, 2); },
  };
  for (const auto& make_view : views) {
    const auto gradient_through = [&](const std::function<Tensor()>& view) {
      Tape tape;
      return tape.grad(sum(abs(exp(view()))), {z})[0];
    };
    const Tensor before = make_view(), expected = gradient_through(make_view);
    EXPECT_TRUE(close(gradient_through([&] { return Tensor(before); }), expected, 1e-15));
    const auto step =
        graphed([&](const Tensor& view) { return gradient_through([&] { return view; }); });
    for (int call = 0; call < 2; ++call) EXPECT_TRUE(close(step(make_view()), expected, 1e-15));
    EXPECT_EQ(step.stats().graphs_built, 1);
  }

  const Tensor frozen = slice(detach(w), 0, 0, 2), paused = [&] {
    const NoGrad untaped;
    return flip(w, 0);
  }();
  Tape outer;
  const Tensor doubled = w * 2, tail = slice(doubled, 0, 1, 3);
  Tape inner;
  const Tensors found = inner.grad(sum(tail * frozen) + sum(head) + sum(paused), {doubled, w});
  EXPECT_TRUE(holds(concat(found, 0), {0, 1, 2, 1, 1, 0}));
}

TEST_P(Taping, WarnsOnceIfAnAssignCutsTheLossOffItsGradient) {
  const Tensor w = parameter(make({1, 2})), state = make({0});
  const auto build_by_slices = [&](bool detaches) {
    Tape tape;
    const Tensor y = zeros({2}, f64());
    for (int64_t i = 0; i < 2; ++i)
      assign(select(y, 0, i), select(detaches ? detach(w) : w, 0, i) * 2);
    tape.backward(sum(tanh(y)) + sum(w));
  };
  const auto carry_state = [&] {
    Tape tape;
    const Filtered result = lfilter(w, make({1, -0.5}), make({1, 2, 3}), state);
    assign(state, result.state);
    tape.backward(sum(result.y));
  };
  EXPECT_PRINTS("^reel: warning: backward: " IN_LINE " no gradient passes through assign" IN_LINE
                "\n$",
                build_by_slices(false);
                build_by_slices(false));
  EXPECT_PRINTS("^$", build_by_slices(true); carry_state(); carry_state());
}

TEST_P(Taping, SeesAWriteThroughAnotherHandleToTheSameMemory) {
  const Tensor w = parameter(make({1, 2})), own = make({3, 4, 5, 6});
  const auto gradient_after = [&](const Tensor& saved, const Tensor& written) {
    Tape tape;
    const Tensor loss = sum(w * saved);
    assign(written, written * 1);
    return tape.grad(loss, {w})[0];
  };
  const auto lend = [&](int64_t first) {
    return from_blob(own.data<double>() + first, {2}, device);
  };
  const Tensor head = slice(own, 0, 0, 2);
  EXPECT_ERROR("changed in place", gradient_after(lend(0), lend(1)));
  EXPECT_ERROR("changed in place", gradient_after(head, lend(1)));
  EXPECT_ERROR("changed in place", gradient_after(lend(1), head));
  EXPECT_TRUE(holds(gradient_after(lend(0), lend(2)), {3, 4}));
  const Tensor fresh = make({7, 8});
  EXPECT_ERROR("changed in place", gradient_after(fresh, from_dlpack(to_dlpack(fresh))));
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
  for (int i = 0; i < kManyTimes; ++i) total = total + w;
  tape.backward(total);
  EXPECT_TRUE(holds(w.grad(), {kManyTimes + 1}));
}

}  // namespace
}  // namespace reel::test
