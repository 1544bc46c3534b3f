// The generic checks, for every op record on every device.
#include <regex>

#include "tests/support/real_time.h"
#include "tests/support/record_test.h"

namespace reel::test {
namespace {

// The same values with gaps between them, the last axis reversed, and the axes in reverse order.
Tensor scattered(const Tensor& x) {
  std::vector<int64_t> sizes, reversed;
  for (int axis = x.shape().size() - 1; axis >= 0; --axis) {
    sizes.push_back(x.shape()[axis]);
    reversed.push_back(axis);
  }
  sizes.push_back(2);
  Tensor view = permute(select(zeros(sizes, x.options()), -1, 1), reversed);
  if (!reversed.empty()) view = flip(view, -1);
  assign(view, x);
  return view;
}

class Op : public RecordTest {
 protected:
  // From the inputs and then dy: the result, and the gradient of each input that has one.
  static Tensors result_and_gradients(Tensors inputs) {
    const Tensor dy = inputs.back();
    inputs.pop_back();
    Tape tape;
    Tensors leaves;
    for (Tensor& input : inputs) {
      if (has_gradient(input)) leaves.push_back(input = tape.watch(input));
    }
    Tensors results{record().op(inputs)};
    if (!has_gradient(results[0])) return results;
    for (const Tensor& gradient : tape.grad(results[0], leaves, dy)) results.push_back(gradient);
    return results;
  }

  static bool multiplies_matrices(const Tensors& inputs) {
    auto step = graphed(&Op::result_and_gradients);
    step(inputs);
    return step.dot().find("matmul") != std::string::npos;
  }

  // A result has its inputs' precision, and is complex if any of them is, unless it is listed here.
  static DType expected_dtype(const Tensors& inputs, bool is_double) {
    const auto is_one_of = [](const char* names) {
      return std::regex_match(record().name, std::regex(names));
    };
    if (is_one_of("less|greater_equal|logic")) return DType::Bool;
    if (is_one_of("argmin|argmax")) return DType::Int64;
    if (inputs.back().dtype() == DType::Bool)
      return is_one_of("cumsum") ? DType::Int64 : DType::Bool;
    // Most of these join a state, which is in double, to their output.
    const bool is_wide = is_double || inputs.back().dtype() == DType::Float64 ||
                         is_one_of(
                             "cast|biquad|.*_state|envelope|linear_recurrence|lfilter_(without_"
                             "feedback|long|middle_axis|complex)");
    const bool has_complex_input =
        std::ranges::any_of(inputs, [](const Tensor& x) { return is_complex(x.dtype()); });
    if (is_one_of("complex|stft|r?fft\\d*") ||
        (has_complex_input && !is_one_of("abs|angle|parts|cast|var|.*_loss|istft|irfft\\d*")))
      return is_wide ? DType::Complex128 : DType::Complex64;
    return is_wide ? DType::Float64 : DType::Float32;
  }

  // The reference's rate of change along a direction of one input, weighted by dy.
  static Real reference_slope(Arrays inputs, size_t which, const Array& direction,
                              const Array& dy) {
    const Array centre = inputs[which];
    const auto over = [&](Real step) {
      Real total = 0;
      for (const Real sign : {1, -1}) {
        for (size_t i = 0; i < centre.values.size(); ++i)
          inputs[which].values[i] = centre.values[i] + sign * step * direction.values[i];
        const Array y = record().reference(inputs);
        for (size_t i = 0; i < y.values.size(); ++i)
          total += sign * (std::conj(dy.values[i]) * y.values[i]).real();
      }
      return total / (2 * step);
    };
    if (!std::is_same_v<Real, double>) return over(1e-8);
    // With fewer digits the steps must be longer, and Richardson's rule takes out their error. If
    // they disagree, one has crossed a jump.
    const Real fine = over(2e-6), coarse = over(4e-6);
    return std::abs(fine - coarse) < 1e-3 * (1 + std::abs(fine)) ? (4 * fine - coarse) / 3
                                                                 : over(1e-8);
  }

  static void expect_slope(const Tensor& gradient, const Array& direction, Real expected) {
    const Array taped(gradient);
    Real slope = 0, squares = 0;
    for (size_t i = 0; i < taped.values.size(); ++i) {
      slope += (std::conj(taped.values[i]) * direction.values[i]).real();
      squares += std::norm(taped.values[i]);
    }
    EXPECT_NEAR(slope, expected, 1e-7 * (1 + std::sqrt(squares)));
  }
};

TEST_P(Op, MatchesItsReference) {
  for_each_sample([&](const Sample& sample) {
    for (const bool is_double : {false, true}) {
      const Tensors inputs = random(sample, is_double);
      const Tensor expected = record().reference(Arrays(inputs.begin(), inputs.end())).to_tensor();
      for_each_simd_target(device, [&] {
        const Tensor y = record().op(inputs);
        EXPECT_EQ(y.device(), device);
        EXPECT_EQ(y.dtype(), expected_dtype(inputs, is_double));
        EXPECT_TRUE(close(y, expected, is_double ? record().double_tolerance : 1e-6));
      });
    }
  });
}

TEST_P(Op, HasTheGradientsOfItsReference) {
  for_each_sample([&](const Sample& sample) {
    const Tensors singles = with_dy(random(sample, false));
    Tensors doubles;
    for (const Tensor& x : singles) {
      doubles.push_back(has_gradient(x)
                            ? cast(x, is_complex(x.dtype()) ? DType::Complex128 : DType::Float64)
                            : x);
    }
    if (!has_gradient(doubles.back())) return;
    const Arrays inputs(doubles.begin(), doubles.end() - 1);
    Arrays directions;
    std::vector<Real> slopes;
    std::vector<DType> dtypes;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!has_gradient(doubles[i])) continue;
      dtypes.push_back(singles[i].dtype());
      directions.emplace_back(random_like(doubles[i]));
      slopes.push_back(reference_slope(inputs, i, directions.back(), Array(doubles.back())));
    }
    for_each_simd_target(device, [&] {
      const Tensors wide = result_and_gradients(doubles), narrow = result_and_gradients(singles);
      for (size_t i = 0; i < slopes.size(); ++i) {
        SCOPED_TRACE("gradient " + std::to_string(i));
        EXPECT_EQ(narrow[i + 1].dtype(), dtypes[i]);
        expect_slope(wide[i + 1], directions[i], slopes[i]);
        EXPECT_TRUE(close(narrow[i + 1], wide[i + 1], 1e-4));
      }
    });
  });
}

TEST_P(Op, GivesZeroForAZeroGradientEvenAtNaN) {
  Tensors inputs = with_dy(random(record().samples[0], true));
  inputs.back() = zeros_like(inputs.back());
  Tensor& signal = inputs[inputs.size() - 2];
  if (has_gradient(signal)) signal = full_like(signal, NAN);
  const Tensors results = result_and_gradients(inputs);
  for (size_t i = 1; i < results.size(); ++i)
    EXPECT_TRUE(close(results[i], zeros_like(results[i]), 0));
}

TEST_P(Op, DoesNotDependOnStrides) {
  for_each_sample([&](const Sample& sample) {
    const Tensors inputs = with_dy(random(sample, false));
    Tensors views;
    for (const Tensor& input : inputs) views.push_back(scattered(input));
    const Tensors expected = result_and_gradients(inputs), actual = result_and_gradients(views);
    if (!device.is_cuda() || !multiplies_matrices(inputs))
      return expect_identical(actual, expected);
    // cuBLAS promises the same bits only for the same layout.
    for (size_t i = 0; i < actual.size(); ++i) EXPECT_TRUE(close(actual[i], expected[i], 1e-6));
  });
}

TEST_P(Op, ReplaysAsItRunsEagerly) {
  for_each_sample([&](const Sample& sample) {
    auto step = graphed(&Op::result_and_gradients);
    for (int call = 0; call < 3; ++call) {
      const Tensors inputs = with_dy(random(sample, false));
      expect_identical(step(inputs), result_and_gradients(inputs));
    }
    EXPECT_EQ(step.stats().graphs_built, 1);
  });
}

TEST_P(Op, IsSafeInAnAudioCallback) {
  if (device.is_cuda()) GTEST_SKIP() << "a Processor needs the CPU";
  std::vector<std::pair<Tensors, Tensor>> calls;
  for (const Sample& sample : record().samples) {
    const Tensors inputs = random(sample, false);
    calls.emplace_back(inputs, zeros_like(record().op(inputs)));
  }
  Processor processor(
      [&](const Tensor& x) {
        for (const auto& [inputs, result] : calls) assign(result, record().op(inputs));
        return x;
      },
      {.max_block = 1});
  float sample = 0, *const channel = &sample;
  EXPECT_TRUE(is_real_time_safe([&] { processor.process(&channel, &channel, 1); }));
  processor.process(&channel, &channel, 1);
  for (const auto& [inputs, result] : calls) EXPECT_TRUE(identical(result, record().op(inputs)));
}

TEST_P(Op, RaisesNoFalseAlarm) {
  const Tensors inputs = with_dy(random(record().samples[0], false));
  EXPECT_NO_THROW(graphed(&Op::result_and_gradients, {.check_finite = true})(inputs));
}

TEST_P(Op, RefusesInvalidInputs) {
  for (const InvalidCall& call : record().invalid)
    EXPECT_ERROR(call.message, record().op(random(call.inputs, false)));
  EXPECT_ERROR("undefined", record().op(Tensors(record().samples[0].size())));
}

REEL_FOR_EACH_RECORD(Op);

}  // namespace
}  // namespace reel::test
