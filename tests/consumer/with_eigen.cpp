// A program with its own Eigen and its own compiler flags.
#include <reel/eigen.h>
#include <reel/reel.h>

#include <unsupported/Eigen/FFT>

int main() {  // NOLINT(bugprone-exception-escape)
  Eigen::MatrixXf a = Eigen::MatrixXf::Random(70, 90), b = Eigen::MatrixXf::Random(90, 60);
  const reel::Tensor product = reel::matmul(reel::from_eigen(a), reel::from_eigen(b));

  Eigen::VectorXcf signal = Eigen::VectorXcf::Random(64), spectrum;
  Eigen::FFT<float>().fwd(spectrum, signal);
  const reel::Tensor transformed = reel::fft(reel::from_eigen(signal));

  return reel::to_eigen<float>(product).isApprox(a * b) &&
                 reel::to_eigen<std::complex<float>>(transformed).isApprox(spectrum)
             ? 0
             : 1;
}
