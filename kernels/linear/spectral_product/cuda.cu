// A thread for each bin of each result; neighbouring threads read neighbouring bins.
#include "core/cuda/launch.cuh"
#include "kernels/linear/spectral_product/spectral_product.h"

namespace reel::detail {
namespace {

template <class T>
__global__ void __launch_bounds__(kThreads)
    sum_products(const __grid_constant__ SpectralProduct kernel, Complex<T>* result,
                 const Complex<T>* a, const Complex<T>* b) {
  const int64_t i = cuda::thread_index() / kernel.bins,
                bin = cuda::thread_index() - i * kernel.bins;
  if (i >= kernel.results.count) return;
  const auto first = kernel.results.offsets(i);
  Complex<double> total = 0;
  for (int64_t k = 0; k < kernel.terms.count; k += kernel.terms.inner_size()) {
    const auto at = kernel.terms.offsets(k);
    Complex<T> part = 0;
    for (int64_t j = 0; j < kernel.terms.inner_size(); ++j) {
      const Complex<T> right =
          b[(first[1] + at[1] + j * kernel.terms.inner_stride(1)) * kernel.bins + bin];
      part += a[(first[0] + at[0] + j * kernel.terms.inner_stride(0)) * kernel.bins + bin] *
              (kernel.conjugates != 0 ? conjugate(right) : right);
    }
    total += convert<Complex<double>>(part);
  }
  result[cuda::thread_index()] = convert<Complex<T>>(total);
}

}  // namespace

void SpectralProduct::cuda(const Operands& operands, Stream stream) const {
  with_floating_type(dtype, [&]<class T>() {
    cuda::start(sum_products<T>, cuda::grid_for(results.count * bins, kThreads), stream, *this,
                operands.result.as<Complex<T>>(), operands.a.as<Complex<T>>(),
                operands.b.as<Complex<T>>());
  });
}

}  // namespace reel::detail
