// A graphed step whose outputs are its next inputs. Results are the caller's own, so none is
// overwritten by a later call.
#include <reel/reel.h>

#include <iostream>

int main() {
  auto step = reel::graphed([](const reel::Tensor& before, const reel::Tensor& now) {
    return std::pair(now, before + now);
  });

  const reel::Options options{reel::DType::Int64, reel::Device::best()};
  auto before = reel::zeros({}, options), now = reel::ones({}, options);
  reel::Tensors history;
  for (int i = 0; i < 8; ++i) {
    std::tie(before, now) = step(before, now);
    history.push_back(now);
  }
  std::cout << reel::stack(history, 0) << " from " << step.stats().graphs_built << " graph\n";
}
