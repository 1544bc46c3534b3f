// Known answers, accuracy and hard input for lfilter and sosfilt.
#include <random>

#include "benchmarks/butterworth.h"
#include "kernels/recursive/iir/cpu_plan.h"
#include "tests/support/array.h"
#include "tests/support/testing.h"

namespace reel::test {
namespace {

REEL_DEVICE_SUITE(Filters);

// Twice a double's digits, as the sum of two, for processors that have no wider type.
struct Doubled {
  double high, low;

  Doubled(double value = 0, double rest = 0) : high(value + rest), low(rest - (high - value)) {}
  explicit operator double() const { return high; }

  Doubled operator+(Doubled other) const {
    const double sum = high + other.high, part = sum - high;
    return {sum, (high - (sum - part)) + (other.high - part) + low + other.low};
  }
  Doubled operator-(Doubled other) const { return *this + Doubled(-other.high, -other.low); }
  Doubled operator*(Doubled other) const {
    const double product = high * other.high;
    return {product, std::fma(high, other.high, -product) + high * other.low + low * other.high};
  }
  void operator/=(Doubled other) {
    const double first = high / other.high;
    *this = {first, (*this - other * first).high / other.high};
  }
};

template <class T>
Tensor serial(const std::vector<Polynomials>& sections, const Tensor& x) {
  const auto values = x.to_vector<double>();
  std::vector<T> signal(values.begin(), values.end());
  for (const auto& [b, a] : sections) {
    std::vector<T> state;
    signal = serial_filter<T>({b.begin(), b.end()}, {a.begin(), a.end()}, signal, state);
  }
  return tensor(std::vector<double>(signal.begin(), signal.end()));
}

double error_of(const Tensor& y, const Tensor& exact) {
  return (max(abs(cast(to(y, Device::cpu()), DType::Float64) - exact)) / max(abs(exact)))
      .item<double>();
}

// Within 1e-6 (Float32) or 1e-9 (Float64) of the peak, or else ten times a serial loop's error.
void expect_accurate(const std::vector<Polynomials>& sections, const Tensor& x,
                     const std::function<Tensor(const Tensor&)>& filter) {
  const Tensor exact =
      serial<std::conditional_t<std::is_same_v<Real, double>, Doubled, Real>>(sections, x);
  const double allowed = 10 * error_of(serial<double>(sections, x), exact);
  EXPECT_LE(error_of(filter(x), exact), std::max(1e-6, allowed));
  EXPECT_LE(error_of(filter(cast(x, DType::Float64)), exact), std::max(1e-9, allowed));
}

std::vector<double> resonator(double radius, double angle) {
  return {1, 0, 0, 1, -2 * radius * std::cos(angle), radius * radius};
}

std::vector<double> repeated(const std::vector<double>& section, int count) {
  std::vector<double> sos;
  for (int i = 0; i < count; ++i) sos.insert(sos.end(), section.begin(), section.end());
  return sos;
}

TEST_P(Filters, GiveKnownAnswers) {
  EXPECT_TRUE(
      holds(lfilter(make({1}), make({1, -0.5}), make({1, 1, 1, 1})), {1, 1.5, 1.75, 1.875}));
  EXPECT_TRUE(holds(lfilter(make({1, -0.97}), make({1}), make({1, 2, 3}, {3, 1}), 0),
                    {1, 1.03, 1.06}, 1e-15));
  const auto first = lfilter(make({1, 0.5}), make({1, -0.5}), make({1, 2}), Tensor());
  const auto second = lfilter(make({1, 0.5}), make({1, -0.5}), make({3, 4}), first.state);
  EXPECT_TRUE(holds(concat({first.y, first.state, second.y, second.state}, 0),
                    {1, 3, 2.5, 5.5, 8.25, 6.125}));
  EXPECT_TRUE(holds(lfilter(make({1, 0.5}), make({1, -0.5}), make({}), make({7})).state, {7}));

  Tape tape;
  const Tensors in{tape.watch(make({1})), tape.watch(make({1, -0.5})), tape.watch(make({1, 2, 3})),
                   tape.watch(make({0}))};
  const Tensor loss = sum(lfilter(in[0], in[1], in[2], in[3]).y);
  assign(in[3], make({99}));  // Carrying state over before the backward pass is allowed.
  EXPECT_TRUE(holds(concat(tape.grad(loss, in), 0), {7.75, -9.75, -4, 1.75, 1.5, 1, 1.75}));
}

TEST_P(Filters, KeepFloat64CoefficientsOnFloat32Data) {
  const auto [b, a] = butterworth(2, 20.0 / 24000);
  const Tensor y = lfilter(make(b), make(a), ones({48000}, f32()));
  EXPECT_EQ(y.dtype(), DType::Float32);
  EXPECT_NEAR(select(y, 0, -1).item<double>(), 1, 1e-7);
}

TEST_P(Filters, AreAccurateWithClusteredAndSlowPoles) {
  std::vector<std::pair<std::vector<double>, int>> cases;
  for (const int order : {1, 2, 3, 4, 6, 8}) {
    for (const double cutoff : {0.001, 0.01, 0.05, 0.2, 0.9}) {
      // Lower cutoffs make these unstable once they are multiplied out.
      if (std::pow(cutoff, order) > 1e-13)
        cases.emplace_back(butterworth_sections(order, cutoff), order);
    }
  }
  for (const double angle : {0.0, 0.001, 0.0061, 0.1, 1.5, 3.14})
    cases.emplace_back(resonator(0.9999, angle), 2);
  cases.emplace_back(repeated(resonator(0.95, 0), 2), 4);
  cases.emplace_back(repeated(resonator(0.999, 0.5), 2), 4);
  cases.emplace_back(repeated(resonator(0.99, 0.3), 3), 6);
  const Tensor x = randn({device.is_cuda() ? 20011 : 150001}, f32());
  for (const auto& [sos, order] : cases) {
    SCOPED_TRACE(::testing::PrintToString(sos));
    const Polynomials whole = multiplied_out(sos, order);
    expect_accurate({whole}, x, [&](const Tensor& signal) {
      return lfilter(make(whole.b), make(whole.a), signal);
    });
    std::vector<Polynomials> sections;
    for (auto at = sos.begin(); at != sos.end(); at += 6)
      sections.push_back({{at, at + 3}, {at + 3, at + 6}});
    const Tensor stacked = reshape(make(sos), {-1, 6});
    if (order > 2)
      expect_accurate(sections, x, [&](const Tensor& signal) { return sosfilt(stacked, signal); });
  }
}

TEST_P(Filters, GiveOneCallsValuesAndGradientsInAnyChunks) {
  std::mt19937 engine(3);
  const Tensor dy = randn({2, 9000}, f64());
  const Tensors values{reshape(make(butterworth_sections(4, 0.02)), {2, 6}), randn_like(dy),
                       randn({2, 2, 2}, f64())};
  const auto run = [&](const std::vector<int64_t>& ends) {
    Tape tape;
    const Tensors in{tape.watch(values[0]), tape.watch(values[1]), tape.watch(values[2])};
    Tensors pieces;
    Tensor state = in[2];
    int64_t begin = 0;
    for (const int64_t end : ends) {
      const Filtered piece = sosfilt(in[0], slice(in[1], 1, std::exchange(begin, end), end), state);
      pieces.push_back(piece.y);
      state = piece.state;
    }
    const Tensor y = concat(pieces, 1);
    Tensors results = tape.grad(sum(y * dy) + sum(state), in);
    results.push_back(y);
    return results;
  };
  const Tensors whole = run({9000});
  for (int trial = 0; trial < 3; ++trial) {
    const auto cut = static_cast<int64_t>(engine() % 8999);
    const Tensors chunked = run({0, cut, cut, cut + 1, 9000});
    for (size_t i = 0; i < whole.size(); ++i) EXPECT_TRUE(close(chunked[i], whole[i], 1e-10));
  }
}

TEST_P(Filters, KeepANaNInItsRowAndItsFuture) {
  for (const double pole : {0.5, 0.9999}) {
    const Tensor b = make({1}), a = make({1, -pole}), clean = randn({2, 20000}, f64()),
                 x = clone(clean);
    assign(select(select(x, 0, 0), 0, 7001), full({}, NAN, f64()));
    Tensor expected = lfilter(b, a, clean);
    assign(slice(select(expected, 0, 0), 0, 7001, 20000), make({NAN}));
    EXPECT_TRUE(identical(lfilter(b, a, x), expected));

    Tape tape;
    const Tensor input = tape.watch(clean);
    EXPECT_TRUE(holds(sum(isnan(tape.grad(lfilter(b, a, input), {input}, x)[0]), 1), {7002, 0}));
  }
}

TEST_P(Filters, ThatAreUnstableActAsASerialLoop) {
  EXPECT_TRUE(holds(max(abs(lfilter(make({1}), make({1, -2}), zeros({100000}, f32())))), {0}));
  const Tensor x = ones({2, 5000}, f64());
  const Tensor y = lfilter(make({1}), make({1, -2, 1, -0.5}, {2, 2}), x);
  EXPECT_TRUE(holds(select(y, 1, -1), {INFINITY, 2}, 1e-15));
  EXPECT_TRUE(holds(select(y, 1, 9), {1023, 2 - 0x1p-9}));
  EXPECT_TRUE(holds(select(lfilter(make({1}), make({1, -1}), x), 1, -1), {5000, 5000}));
}

TEST_P(Filters, TakeMoreRowsThanAGridHasColumns) {
  const Tensor b = parameter(make({2})), x = ones({66000, 2}, f32());
  Tape tape;
  const Tensor total = sum(lfilter(b, make({1, -0.5}), x));
  tape.backward(total);
  EXPECT_TRUE(holds(total, {330000}));
  EXPECT_TRUE(holds(b.grad(), {165000}));
}

TEST(HostFilters, FlushSubnormalsAndKeepTheCallersMode) {
  const Tensor impulse = cast(arange(100000) == 0, DType::Float64);
  EXPECT_EQ(select(lfilter(tensor({1.0}), tensor({1.0, -0.99}), impulse), 0, -1).item<double>(), 0);
  const volatile double tiny = 1e-310;
  EXPECT_GT(tiny * 0.5, 0);
}

// A row whose poles lie too near the unit circle is not cut into chunks, while its neighbours are.
TEST_P(Filters, TakeWellAndBadlyConditionedRowsTogether) {
  std::mt19937 engine(5);
  const std::vector<double> denominators[] = {
      {1, -0.5, 0.1}, {1, -1.998, 0.998002}, {1, -1.9999, 0.9999001}};
  for (int trial = 0; trial < 24; ++trial) {
    const auto rows = static_cast<int64_t>(trial == 0 ? 16 : 1 + engine() % 20);
    const auto length =
        static_cast<int64_t>(trial == 0 ? 160 : 128 + engine() % (trial % 4 == 0 ? 2500 : 400));
    const Tensor x =
        randn({rows, length}, {trial % 2 == 0 ? DType::Complex128 : DType::Float64, device});
    const Tensor dy = randn_like(x);
    std::vector<std::vector<double>> chosen;
    Tensors a;
    for (int64_t row = 0; row < rows; ++row) {
      chosen.push_back(denominators[trial == 0          ? row == 13
                                    : engine() % 4 == 0 ? 1 + engine() % 2
                                                        : 0]);
      a.push_back(make(chosen.back()));
    }
    const int axis = trial % 3 == 2 ? 0 : 1;
    const auto laid_out = [&](const Tensor& each) { return transpose(each, axis, 1); };
    Tape tape;
    const Tensor input = tape.watch(x);
    const Tensor y = laid_out(lfilter(make({1}), stack(a, 0), laid_out(input), axis));
    const Tensor dx = tape.grad(y, {input}, dy)[0];
    for (int64_t row = 0; row < rows; ++row) {
      SCOPED_TRACE("trial " + std::to_string(trial) + ", row " + std::to_string(row));
      const auto part = [&](const Tensor& all) { return real(select(all, 0, row)); };
      const std::vector<Polynomials> filter{{{1}, chosen[row]}};
      ASSERT_TRUE(close(part(y), serial<Real>(filter, part(x)), 1e-9));
      ASSERT_TRUE(close(flip(part(dx), 0), serial<Real>(filter, flip(part(dy), 0)), 1e-9));
    }
  }
}

TEST_P(Filters, LayOneStateAlongTheTimeAxis) {
  const Tensor b = make({0.2, 0.4, 0.2}), a = make({1, -0.4, 0.2}), zi = lfilter_zi(b, a);
  for (const auto& [shape, axis] :
       {std::pair<Shape, int>{{4, 2}, 0}, {{4, 3}, 0}, {{2, 4, 2}, 1}}) {
    const Tensor x = ones(shape, f64());
    EXPECT_TRUE(close(lfilter(b, a, x, zi, axis).y, x, 1e-15));
    EXPECT_TRUE(close(sosfilt(unsqueeze(concat({b, a}, 0), 0), x, zi, axis).y, x, 1e-15));
  }
  const Tensor x = ones({4, 2}, f64());
  EXPECT_ERROR("zi must have shape [2, 2]", lfilter(b, a, x, unsqueeze(zi, 0), 0));
  EXPECT_TRUE(holds(select(lfilter(make({1}), make({1, 0}), x, make({1, 2}), 0).y, 0, 0), {2, 3}));
  gradcheck([&](const Tensors& in) { return lfilter(b, a, x, in[0], 0).y; }, {zi});
}

TEST(HostFilters, CutALongRowForSixtyFourCores) {
  using namespace detail;
  for (const double pole : {0.5, 1.0}) {
    Iir iir{};
    iir.outer = iir.inner = iir.sections = iir.order = 1;
    iir.length = 1 << 25;
    iir.dtype = DType::Float64;
    alignas(64) char memory[1 << 16];
    Carver carver(memory);
    IirGroup<double> group(iir, carver, false);
    const double taps[] = {1, 0, pole, 1};
    double transition = 0, peak = 0;
    EXPECT_EQ(plan_split(iir, taps, &transition, &peak, group).chunks, 64 * kGroupLanes);
  }
}

TEST_P(Filters, LetANaNLeaveAnFirFilter) {
  EXPECT_TRUE(
      holds(lfilter(make({1, 1}), make({1}), make({1, NAN, 3, 4, 5})), {1, NAN, NAN, 7, 9}));
  const Tensor x = ones({2, 3000}, f32());
  assign(select(select(x, 0, 0), 0, 1000), full({}, NAN, f32()));
  EXPECT_TRUE(holds(sum(isnan(lfilter(ones({300}, f32()), make({2}), x)), 1), {300, 0}));
  EXPECT_TRUE(holds(sum(isnan(allpole(full({3000, 2}, 0.1, f32()), x)), 1), {2000, 0}));
}

TEST_P(Filters, KeepTheSignalsDTypeAndGiveStatesInDouble) {
  const Tensor x = ones({4}, f32()), taps = make({1, 0.5}), half = make({0.5}), rest;
  const Tensor varying = broadcast_to(taps, {4, 2});
  for (const Filtered& result :
       {lfilter(taps, taps, x, rest), lfilter(taps, half, x, rest),
        sosfilt(butter(2, make({0.5}, {})), x, rest), allpole(varying, x, rest),
        varying_lfilter(varying, varying, x, rest), ema(x, half, rest),
        envelope(x, half, half, rest), linear_recurrence(half, x, rest)}) {
    EXPECT_EQ(result.y.dtype(), DType::Float32);
    EXPECT_EQ(result.state.dtype(), DType::Float64);
  }
}

}  // namespace
}  // namespace reel::test
