#include <reel/core/host_data.h>
#include <reel/ops/creation.h>
#include <reel/ops/random.h>

#include <mutex>

#include "core/cuda/runtime.h"
#include "core/launch/launch.h"
#include "core/program/recorder.h"
#include "core/tensor/copy.h"
#include "kernels/array/random/random.h"
#include "ops/arguments.h"
#include "ops/array/generator.h"
#include "ops/scan/trace.h"

namespace reel {

using namespace detail;

namespace {

class Generators {
 public:
  // Never destroyed, because CUDA may be gone by then.
  static Generators& all() {
    static auto* const generators = new Generators();
    return *generators;
  }

  Tensor state_on(Device device) {
    const std::scoped_lock lock(mutex_);
    for (const Tensor& state : states_) {
      if (state.device() == device) return state;
    }
    if (device.is_cuda())
      cuda::refuse_in_callers_capture(device.index(), "rand", "start the generator");
    const OutsideRecording lasting;
    return states_.emplace_back(fresh_state(device));
  }

  void restart(uint64_t seed) {
    const std::scoped_lock lock(mutex_);
    seed_ = seed;
    for (const Tensor& state : states_) copy_into(state, fresh_state(state.device()));
  }

 private:
  Tensor fresh_state(Device device) const {
    return tensor({static_cast<int64_t>(seed_), int64_t{0}}, device);
  }

  std::mutex mutex_;
  uint64_t seed_ = 0;
  Tensors states_;
};

Tensor draw(Draw kernel, const Shape& shape, Options options) {
  const bool wants_integers = kernel.distribution == Draw::Distribution::Integer;
  if (wants_integers ? !is_integer(options.dtype) : !is_inexact(options.dtype)) {
    fail(kernel.name(), "is not defined for ", options.dtype);
  }
  Tensor result = allocate(kernel.name(), shape, options);
  kernel.count = result.numel() * (is_complex(options.dtype) ? 2 : 1);
  kernel.dtype = real_dtype(options.dtype);
  Tensor ticket = allocate(kernel.name(), {2}, {DType::Int64, options.device});
  Tensor state = generator_state(options.device);
  launch(TakeTicket{}, {.ticket = ticket, .state = state});
  launch(kernel, {.result = result, .ticket = ticket});
  return result;
}

}  // namespace

Tensor detail::generator_state(Device device) {
  return generator_for_draws(Generators::all().state_on(device));
}

void manual_seed(uint64_t seed) {
  refuse_while_recording("manual_seed", "restart the generators", "Call it between steps");
  Generators::all().restart(seed);
}

Tensor rng_state(Device device) { return copy_of(Generators::all().state_on(device)); }

void set_rng_state(const Tensor& state) {
  REEL_REQUIRE_DEFINED(state);
  set_rng_state(state, state.device());
}

void set_rng_state(const Tensor& state, Device device) {
  REEL_REQUIRE_DEFINED(state);
  if (state.shape() != Shape{2} || state.dtype() != DType::Int64) {
    fail("set_rng_state", "needs Int64 of shape [2], as rng_state() gives, got ", state.dtype(),
         " of shape ", state.shape());
  }
  assign(Generators::all().state_on(device), state);
}

Tensor rand(const Shape& shape, Options options) {
  return draw({0, 0, 0, 0, Draw::Distribution::Uniform, {}}, shape, options);
}

Tensor randn(const Shape& shape, Options options) {
  const double deviation = is_complex(options.dtype) ? std::sqrt(0.5) : 1;
  return draw({0, 0, 0, deviation, Draw::Distribution::Normal, {}}, shape, options);
}

Tensor rand_like(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  return rand(x.shape(), x.options());
}
Tensor randn_like(const Tensor& x) {
  REEL_REQUIRE_DEFINED(x);
  return randn(x.shape(), x.options());
}

Tensor randint(int64_t low, int64_t high, const Shape& shape, Options options) {
  if (low >= high) fail("randint", "low must be below high, got ", low, " and ", high);
  if (options.dtype == DType::Int32 && (low < INT32_MIN || high - 1 > INT32_MAX)) {
    fail("randint", "[", low, ", ", high, ") does not fit in Int32");
  }
  const uint64_t span = static_cast<uint64_t>(high) - static_cast<uint64_t>(low);
  return draw({0, low, span, 0, Draw::Distribution::Integer, {}}, shape, options);
}

}  // namespace reel
