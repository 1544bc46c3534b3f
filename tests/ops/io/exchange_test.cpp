// DLPack, Eigen and the user's own kernels.
#include <dlpack/dlpack.h>
#if __has_include(<Eigen/Core>)
#include <reel/eigen.h>
#endif

#include "tests/support/testing.h"

namespace reel::test {
namespace {

REEL_DEVICE_SUITE(Exchange);

TEST_P(Exchange, DlpackSharesStridedMemory) {
  for (const DType dtype : {DType::Bool, DType::Int32, DType::Float64, DType::Complex64}) {
    const Tensor view =
        slice(transpose(cast(reshape(arange(12, f32()), {3, 4}), dtype), 0, 1), 0, 1, 4, 2);
    DLManagedTensor* managed = to_dlpack(view);
    const DLTensor& seen = managed->dl_tensor;
    EXPECT_EQ(seen.device.device_type, device.is_cuda() ? kDLCUDA : kDLCPU);
    EXPECT_EQ(seen.dtype.bits, 8 * size_of(dtype));
    EXPECT_EQ(Shape({seen.shape[0], seen.shape[1], seen.strides[0], seen.strides[1]}),
              Shape({2, 3, 2, 4}));
    const Tensor back = from_dlpack(managed);
    assign(select(back, 1, 2), zeros({}, back.options()));
    EXPECT_TRUE(identical(back, view));
    EXPECT_TRUE(holds(real(select(view, 1, 2)), {0, 0}));
  }
}

TEST(HostExchange, DlpackCallsTheDeleterOnceAndOnlyIfItTookOwnership) {
  float values[] = {9, 1, 2, 3};
  int64_t shape[] = {3};
  int deletions = 0;
  DLManagedTensor managed{
      {values, {kDLCPU, 0}, 1, {kDLFloat, 16, 1}, shape, nullptr, sizeof(float)},
      &deletions,
      [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
  EXPECT_ERROR("no dtype of code 2 with 16 bits", from_dlpack(&managed));
  managed.dl_tensor.dtype.bits = 32;
  Tensor tail = slice(from_dlpack(&managed), 0, 1, 3);
  EXPECT_TRUE(holds(tail, {2, 3}));
  EXPECT_EQ(deletions, 0);
  tail = Tensor();
  EXPECT_EQ(deletions, 1);
}

#ifdef DLPACK_FLAG_BITMASK_READ_ONLY
TEST_P(Exchange, DlpackKeepsReadOnlyMemoryAsItIs) {
  const Tensor x = make({1, 2});
  DLManagedTensorVersioned* managed = to_dlpack_versioned(x);
  EXPECT_EQ(managed->flags, 0U);
  EXPECT_EQ(managed->version.major++, 1U);
  EXPECT_ERROR("reads version 1 of DLPack, got 2", from_dlpack_versioned(managed));
  --managed->version.major;
  managed->flags = DLPACK_FLAG_BITMASK_READ_ONLY;
  const Tensor lent = from_dlpack_versioned(managed);
  EXPECT_EQ(lent.data<const double>(), x.data<double>());
  EXPECT_ERROR("read-only", assign(flip(lent, 0), x));
  EXPECT_ERROR("read-only", graphed([](const Tensor& y) { assign(y, y + 1); })(lent));
  EXPECT_ERROR("read-only", lent.data<double>());
  EXPECT_ERROR("read-only", to_dlpack(lent));
  EXPECT_ERROR("read-only", assign(from_dlpack_versioned(to_dlpack_versioned(lent)), x));
  EXPECT_TRUE(holds(lent + x, {2, 4}));
}
#else
TEST(HostExchange, DlpackSaysThatItsHeaderHasNoVersionedForm) {
  EXPECT_ERROR("before DLPack 1.0", to_dlpack_versioned(ones({1})));
}
#endif

#if __has_include(<Eigen/Core>)
template <class Dense>
concept Wraps = requires(Dense&& dense) { from_eigen(std::forward<Dense>(dense)); };
static_assert(Wraps<Eigen::MatrixXd&> && !Wraps<Eigen::MatrixXd>, "a temporary would dangle");

TEST(HostExchange, EigenViewsGoBothWays) {
  Eigen::MatrixXd matrix{{1, 2, 3}, {4, 5, 6}};
  EXPECT_TRUE(holds(from_eigen(matrix), {1, 2, 3, 4, 5, 6}));
  EXPECT_TRUE(holds(from_eigen(matrix.rightCols(2)), {2, 3, 5, 6}));
  assign(from_eigen(matrix.row(1)), tensor({7.0, 8.0, 9.0}));
  EXPECT_EQ(matrix(1, 2), 9);
  const Tensor x = tensor({1.0, 2.0, 3.0, 4.0, 5.0, 6.0}, {2, 3});
  to_eigen<double>(flip(x, 1))(1, 0) = 0;
  EXPECT_TRUE(holds(x, {1, 2, 3, 4, 5, 0}));
  EXPECT_EQ(to_eigen<double>(select(x, 1, 1)).sum(), 7);
  EXPECT_ERROR("one or two axes", to_eigen<float>(zeros({1, 1, 1})));
}
#endif

struct AddScaled {
  int64_t count;
  double factor;
  static const char* name() { return "add_scaled"; }
  void cpu(const KernelData& data) const {
    auto* scaled = static_cast<double*>(data.scratch);
    for (int64_t i = 0; i < count; ++i) scaled[i] = factor * data.read<double>()[i];
    for (int64_t i = 0; i < count; ++i)
      data.write<double>()[i] = data.update<double>()[i] += scaled[i];
  }
};

TEST_P(Exchange, AKernelOfYourOwnIsRecordedAndAudited) {
  const Tensor total = make({0, 0});
  double factor = 2;
  auto step = graphed([&](const Tensor& x) {
    Tensor y = empty({2}, f64());
    launch_kernel(AddScaled{2, factor}, {{flip(x, 0)}, {y}, {total}, 16});
    return y;
  });
  if (device.is_cuda()) {
    EXPECT_ERROR("add_scaled: this kernel has no cuda()", step(make({1, 2})));
    return;
  }
  EXPECT_TRUE(holds(step(make({1, 2})), {4, 2}));
  EXPECT_TRUE(holds(step(make({3, 0})), {4, 8}));
  factor = 3;
  EXPECT_ERROR("add_scaled", step(make({3, 0})));
  EXPECT_ERROR("overlaps", launch_kernel(AddScaled{2, 1}, {{total}, {total}}));
  EXPECT_ERROR("not contiguous", launch_kernel(AddScaled{2, 1}, {{}, {flip(total, 0)}}));
  EXPECT_ERROR("needs a CUDA device", cuda_stream(device));
}

}  // namespace
}  // namespace reel::test
