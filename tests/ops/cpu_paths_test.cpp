// The CPU's kernels choose their way by the shape. Each way is set beside plain loops here.
#include "tests/support/array.h"
#include "tests/support/testing.h"

namespace reel::test {
namespace {

Tensor noise_of(const Shape& shape, DType dtype) {
  const Tensor re = randn(shape, {DType::Float64});
  return cast(is_complex(dtype) ? complex(re, randn_like(re)) : re, dtype);
}

DType complex_like(DType dtype) {
  return dtype == DType::Float32 || dtype == DType::Complex64 ? DType::Complex64
                                                              : DType::Complex128;
}

::testing::AssertionResult agrees(const Tensor& actual, const Array& expected) {
  const bool is_single = complex_like(actual.dtype()) == DType::Complex64;
  return close(cast(actual, DType::Complex128), expected.to_tensor(), is_single ? 2e-6 : 1e-13);
}

Array plain_products(const Array& a, const Array& b) {
  return {{a.shape[0], a.shape[1], b.shape[2]}, [&](const Index& at) {
            Number total = 0;
            for (int64_t k = 0; k < a.shape[2]; ++k)
              total += a({at[0], at[1], k}) * b({at[0], k, at[2]});
            return total;
          }};
}

Tensor laid_out_transposed(const Tensor& x) {
  return transpose(contiguous(transpose(x, -1, -2)), -1, -2);
}

TEST(CpuPaths, ProductsOfEveryShapeAgreeWhateverTheLayout) {
  manual_seed(1);
  const std::array<int64_t, 4> shapes[] = {{19, 2, 2, 2}, {35, 3, 5, 7}, {9, 8, 8, 8},
                                           {7, 8, 1, 8},  {5, 1, 9, 1},  {1, 170, 131, 70},
                                           {1, 13, 9, 32}};
  for (const auto& [batch, rows, depth, columns] : shapes) {
    for (const DType dtype : {DType::Float32, DType::Float64}) {
      const Tensor a = noise_of({batch, rows, depth}, dtype),
                   b = noise_of({batch, depth, columns}, dtype);
      const Array expected = plain_products(Array(a), Array(b));
      for_each_simd_target(Device::cpu(), [&] {
        const Tensor c = matmul(a, b);
        EXPECT_TRUE(agrees(c, expected)) << a.shape() << b.shape();
        EXPECT_TRUE(identical(matmul(laid_out_transposed(a), laid_out_transposed(b)), c));
        EXPECT_TRUE(identical(matmul(slice(a, 0, 0, 1), slice(b, 0, 0, 1)), slice(c, 0, 0, 1)));
      });
    }
  }
}

TEST(CpuPaths, SmallProductsKeepAZeroGradientZero) {
  for (const int64_t size : {1, 3}) {
    Tape tape;
    const Tensor a = tape.watch(ones({11, 3, size})), c = matmul(a, full({11, size, size}, NAN));
    EXPECT_TRUE(identical(tape.grad(c, {a}, zeros_like(c))[0], zeros_like(a)));
  }
}

TEST(CpuPaths, SystemsInLanesOrInBlocksEachTakeTheirOwnPivots) {
  manual_seed(2);
  for (const DType dtype : {DType::Float64, DType::Complex128, DType::Float32, DType::Complex64}) {
    for (const auto& [size, columns] :
         {std::pair{1, 1}, {3, 2}, {8, 1}, {16, 16}, {17, 1}, {38, 19}}) {
      // A permutation for each, so that the condition is good and no diagonal will do.
      const Tensor a =
          roll(broadcast_to(eye(size, {dtype}), {21, size, size}), arange(21, {DType::Int64}), 1) +
          noise_of({21, size, size}, dtype) * 0.02;
      const Array x(noise_of({21, size, columns}, dtype));
      const Tensor b = cast(plain_products(Array(a), x).to_tensor(), complex_like(dtype));
      for_each_simd_target(Device::cpu(), [&] {
        for (const Tensor& matrices : {a, laid_out_transposed(a)})
          EXPECT_TRUE(agrees(solve(matrices, is_complex(dtype) ? b : real(b)), x)) << dtype << size;
      });
    }
  }
  const Tensor a = clone(broadcast_to(eye(3), {21, 3, 3}));
  assign(select(a, 0, 18), ones({3, 3}));
  EXPECT_ERROR("matrix 18 is singular", solve(a, ones({3})));
}

TEST(CpuPaths, RecurrencesAcrossWideRowsAgreeWithTheirLoop) {
  manual_seed(3);
  for (const DType dtype : {DType::Float32, DType::Complex64, DType::Float64}) {
    for (const Shape& of_p : {Shape{2, 9, 8}, Shape{2, 9, 1120}, Shape{1, 9, 1}}) {
      const Tensor x = noise_of({2, 9, of_p[2] > 1 ? of_p[2] : 64}, dtype),
                   p = noise_of(of_p, dtype) * 0.3;
      const Function unrolled = [](const Tensors& in) {
        Tensors steps{select(in[1], 1, 0)};
        for (int t = 1; t < 9; ++t)
          steps.push_back(select(in[0], 1, t) * steps.back() + select(in[1], 1, t));
        return abs(stack(steps, 1));
      };
      const Function whole = [](const Tensors& in) {
        return abs(linear_recurrence(in[0], in[1], 1));
      };
      const Tensors wanted = gradients_of_sum(unrolled, {p, x});
      for_each_simd_target(Device::cpu(), [&] {
        EXPECT_TRUE(close(whole({p, x}), unrolled({p, x}), 1e-6));
        const Tensors got = gradients_of_sum(whole, {p, x});
        for (size_t i = 0; i < got.size(); ++i) EXPECT_TRUE(close(got[i], wanted[i], 1e-4)) << of_p;
      });
    }
  }
}

TEST(CpuPaths, AFilterAcrossAdjacentLanesIsThatAlongEachRow) {
  const Tensor x = randn({2, 70, 37}), b = tensor({0.2F, 0.1F}), a = tensor({1.F, -0.6F});
  for_each_simd_target(Device::cpu(), [&] {
    EXPECT_TRUE(
        close(lfilter(b, a, x, 1), transpose(lfilter(b, a, transpose(x, 1, 2)), 1, 2), 1e-6));
  });
}

TEST(CpuPaths, SumsOverAxesApartAndLargeTransposesAgreeWithTheirLoops) {
  for (const DType dtype : {DType::Float32, DType::Complex128}) {
    const Array x(noise_of({3, 4, 9, 2}, dtype));
    const Array means({4, 2}, [&](const Index& at) {
      Number total = 0;
      for_each_index({3, 9}, [&](const Index& i) { total += x({i[0], at[0], i[1], at[1]}); });
      return total / Real{27};
    });
    const Tensor given = cast(x.to_tensor(), complex_like(dtype));
    EXPECT_TRUE(agrees(mean(is_complex(dtype) ? given : real(given), {0, 2}), means));

    const Tensor tall = noise_of({75, 128}, dtype);
    const Array source(tall);
    EXPECT_TRUE(agrees(contiguous(transpose(tall, 0, 1)),
                       Array({128, 75}, [&](const Index& at) { return source({at[1], at[0]}); })));
  }
}

TEST(CpuPaths, TheFirstOfEqualExtremesOrNansIsFoundInRowsOfAnyLength) {
  manual_seed(5);
  for (const int64_t length : {2, 3, 12, 15, 16, 17, 100, 8200, 20000}) {
    const int64_t rows = 30000 / length + 3;
    const Tensor levels = floor(rand({rows, length}) * (length / 2 + 1)) - 1;
    const Tensor x = where(rand_like(levels) < 0.3 / static_cast<double>(length), NAN, levels);
    const std::vector<float> values = x.to_vector<float>();
    std::vector<double> wanted;
    for (auto row = values.begin(); row != values.end(); row += length) {
      const auto nan = std::find_if(row, row + length, [](float v) { return std::isnan(v); });
      wanted.push_back((nan != row + length ? nan : std::max_element(row, row + length)) - row);
    }
    for_each_simd_target(Device::cpu(), [&] {
      EXPECT_TRUE(holds(argmax(x, 1), wanted)) << length;
      EXPECT_TRUE(holds(argmin(-cast(x, DType::Float64), 1), wanted)) << length;
    });
  }
}

TEST(CpuPaths, ThePhasesOfALongTransposedConvolutionMeetEveryTile) {
  manual_seed(6);
  for (const auto& [outputs, stride] : {std::pair{1, 3}, {9, 8}, {70, 2}}) {
    const Tensor x = randn({3, 2, 20000 / outputs}), weight = randn({2, outputs, stride + 1});
    // The same from a signal with zeros between its samples, which has one phase.
    const Tensor spread = reshape(pad(unsqueeze(x, -1), 0, stride - 1), {3, 2, -1});
    const Tensor y = conv_transpose1d(x, weight, {.stride = stride, .method = Method::Direct});
    EXPECT_TRUE(close(y, slice(conv_transpose1d(spread, weight), 2, 0, y.shape()[2]), 1e-6));
  }
}

TEST(CpuPaths, ASequenceGivesTheSameBitsInAnyBatch) {
  manual_seed(4);
  for (const auto& [layer, gates] : {std::pair{&lstm, 4}, {&gru, 3}}) {
    for (const int64_t units : {5, 70}) {
      const RecurrentWeights weights{randn({gates * units, 2}),
                                     randn({gates * units, units}) * 0.1};
      const Function f = [&, run = layer](const Tensors& in) { return run(in[0], weights, {}).y; };
      const Tensor x = randn({15, 3, 2});
      for_each_simd_target(Device::cpu(), [&] {
        for (const int64_t count : {1, 2, 7}) {
          const Tensor few = slice(x, 0, 0, count);
          EXPECT_TRUE(identical(f({few}), slice(f({x}), 0, 0, count)));
          EXPECT_TRUE(identical(gradients_of_sum(f, {few})[0],
                                slice(gradients_of_sum(f, {x})[0], 0, 0, count)));
        }
      });
    }
  }
}

TEST(CpuPaths, JoinedMapsGiveTheBitsOfEagerOnes) {
  using Pairing = Tensor (*)(const Tensor&, const Tensor&);
  const Pairing maps[] = {[](const Tensor& a, const Tensor& b) { return a + b; },
                          [](const Tensor& a, const Tensor& b) { return a - b; },
                          [](const Tensor& a, const Tensor& b) { return a * b; },
                          [](const Tensor& a, const Tensor& b) { return a / b; },
                          [](const Tensor& a, const Tensor& /*b*/) { return square(a); },
                          [](const Tensor& a, const Tensor& /*b*/) { return -abs(a); },
                          [](const Tensor& a, const Tensor& b) { return where(a < 0.5, b, 2); }};
  manual_seed(5);
  // Neither a whole number of chunks nor of vectors, with a number and a pattern among the inputs.
  const Tensor x = round(randn({1001, 4}) * 2) / 3, pattern = randn({4}), number = randn({});
  for (const Pairing inner : maps) {
    for (const Pairing outer : maps) {
      const auto step = [&](const Tensor& given) {
        const Function f = [&](const Tensors& in) {
          return outer(inner(in[0], pattern), number) * outer(in[0], inner(number, in[0])) + in[0];
        };
        return stack({f({given}), gradients_of_sum(f, {given})[0]}, 0);
      };
      for_each_simd_target(Device::cpu(),
                           [&] { EXPECT_TRUE(identical(graphed(step)(x), step(x))); });
    }
  }
}

TEST(CpuPaths, AComplexResultDoesNotDependOnItsNeighbours) {
  manual_seed(6);
  const Tensor sizes = exp(randn({101}) * 30),
               z = complex(randn({101}) * sizes, round(randn({101})) * flip(sizes, 0));
  const Function maps[] = {[](const Tensors& in) { return exp(in[0]); },
                           [](const Tensors& in) { return log(in[0]); },
                           [](const Tensors& in) { return sqrt(in[0]); },
                           [](const Tensors& in) { return abs(in[0]) + angle(in[0]); },
                           [](const Tensors& in) { return pow(in[0], 1.5); }};
  for (const Function& f : maps) {
    for_each_simd_target(Device::cpu(), [&] {
      EXPECT_TRUE(identical(flip(f({flip(z, 0)}), 0), f({z})));
      EXPECT_TRUE(identical(f({slice(z, 0, 0, 3)}), slice(f({z}), 0, 0, 3)));
    });
  }
}

}  // namespace
}  // namespace reel::test
